_target_: mia.attacks.bayesian.Base
n_shadows: 8
offline: false
offline_scale: null  # null: tuned on a shadow
temperature: 1.0
queries: null  # views of an image, up to 18; null: itself and its mirror
