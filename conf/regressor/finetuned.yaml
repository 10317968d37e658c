_target_: mia.attacks.regressors.backbones.FineTuned
name: convnext_tiny.fb_in22k_ft_in1k
weights: null  # a file to use instead of timm's download
image_size: null  # null: the backbone's own
hidden: [512, 512]
epochs: 30  # at most
patience: 5
search_epochs: 5  # of a trial, at most
batch_size: 16
learning_rate: 0.0001
weight_decay: 0.0001
augment: false
hardware: ${trainer}
