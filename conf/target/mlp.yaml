_target_: mia.models.mlp.Mlp
hidden: [256, 128]
activation: tanh  # or relu
epochs: 40
batch_size: 64
learning_rate: 0.001
weight_decay: 0.0
search_trials: 0
hardware: ${trainer}
