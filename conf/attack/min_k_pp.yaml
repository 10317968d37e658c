_target_: mia.attacks.min_k_pp.MinKPlusPlus
share: 0.2  # of a text's tokens
