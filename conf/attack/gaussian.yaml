_target_: mia.attacks.gaussian.Gaussian
regressor: ${regressor}
use_label: true  # false gives the paper's q(x)
search_trials: 0
validation: 0.2
signal: hinge  # or log_odds
queries: 1  # views of an image, up to 18
