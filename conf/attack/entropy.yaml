_target_: mia.attacks.entropy.Entropy
metric: modified  # or plain, confidence
n_shadows: 4
shadows: pool  # or public
