_target_: mia.attacks.contrast.Contrast
