_target_: mia.models.boosting.CatBoost
iterations: 300
depth: 6
learning_rate: 0.15
l2_leaf_reg: 3.0
random_strength: 1.0
search_trials: 0
hardware: ${trainer}
