_target_: mia.attacks.classifier.Classifier
network: trees  # or the paper's: large, medium, small, resnet18
use_label: null  # null: only with trees
n_shadows: 4
shadows: pool  # or public

# For the networks.
epochs: 400
pgd_radius: 0.0
non_local: false
hardware: ${trainer}
