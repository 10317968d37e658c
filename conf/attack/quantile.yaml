_target_: mia.attacks.quantile.Quantile
n_levels: 12  # 40 gives the paper's grid
shift: true  # fit each level's offset on the validation records
regressor: ${regressor}
use_label: true  # false gives the paper's q(x)
search_trials: 0
validation: 0.2
signal: hinge  # or log_odds
queries: 1  # views of an image, up to 18
