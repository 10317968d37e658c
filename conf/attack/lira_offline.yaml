_target_: mia.attacks.lira_offline.OfflineLira
n_shadows: 8
variance: pooled  # or per_record
centre: mean  # or median
signal: hinge  # or log_odds
two_sided: false
queries: null  # views of an image, up to 18; null: itself and its mirror
