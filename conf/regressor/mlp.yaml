_target_: mia.attacks.regressors.mlp.MlpRegressor
hidden: [256, 128]
activation: relu  # or tanh
epochs: 200  # at most
patience: 10
batch_size: 64
learning_rate: 0.001
weight_decay: 0.0
hardware: ${trainer}
