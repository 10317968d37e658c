_target_: mia.attacks.gain.Reference
