_target_: mia.attacks.marginal.Marginal
signal: hinge  # or log_odds
