_target_: mia.attacks.lira.Lira
n_shadows: 8
variance: pooled  # or per_record
centre: mean  # or median
signal: log_odds  # or hinge
queries: null  # views of an image, up to 18; null: itself and its mirror
