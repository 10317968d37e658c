_target_: mia.models.mlp.SgdMlp
hidden: [1024, 512, 256, 128]
activation: relu  # or tanh
epochs: 200
batch_size: 64
learning_rate: 0.01
decay_after: 0.75  # of the epochs; the rate is then a tenth
weight_decay: 0.0
standardise: true
search_trials: 0
hardware: ${trainer}
