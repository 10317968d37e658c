_target_: mia.attacks.lira.Lira
n_shadows: 8
variance: pooled  # or per_record
centre: mean  # or median
signal: log_odds  # or hinge
