_target_: mia.attacks.compression.Zlib
