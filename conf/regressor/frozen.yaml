_target_: mia.attacks.regressors.backbones.Frozen
name: convnext_tiny.fb_in22k_ft_in1k
weights: null  # a file to use instead of timm's download
image_size: null  # null: the backbone's own
hardware: ${trainer}
head:
  _target_: mia.attacks.regressors.backbones.FeatureHead
  hidden: [512, 512]
  activation: relu  # or tanh
  epochs: 200  # at most
  patience: 5
  batch_size: 128
  learning_rate: 0.0003
  weight_decay: 0.0
  hardware: ${trainer}
