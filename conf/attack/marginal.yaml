_target_: mia.attacks.marginal.Marginal
signal: hinge  # or log_odds
queries: null  # views of an image, up to 18; null: itself and its mirror
