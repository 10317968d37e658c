_target_: mia.attacks.regressors.boosting.CatBoostRegressor
iterations: 1000  # at most
patience: 30
depth: 4
learning_rate: 0.05
l2_leaf_reg: 3.0
random_strength: 1.0
hardware: ${trainer}
