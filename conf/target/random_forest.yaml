_target_: mia.models.forest.RandomForest
n_trees: 100
max_depth: null
min_samples_leaf: 1
search_trials: 0
hardware: ${trainer}
