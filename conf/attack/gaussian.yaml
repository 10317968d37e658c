_target_: mia.attacks.gaussian.Gaussian
regressor: ${regressor}
use_label: true  # false gives the paper's q(x)
search_trials: 0
validation: 0.2
signal: hinge  # or log_odds
queries: null  # views of an image, up to 18; null: itself and its mirror
