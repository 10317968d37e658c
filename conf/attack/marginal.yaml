_target_: mia.attacks.marginal.Marginal
signal: hinge  # or log_odds
queries: 1  # views of an image, up to 18
