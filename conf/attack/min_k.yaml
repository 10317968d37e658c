_target_: mia.attacks.min_k.MinK
share: 0.2  # of a text's tokens
