# @package _global_
# The defender's side of Xie and Pei 2021, for Location and Texas100. For CH-MNIST, add
# dataset=chmnist target=histology_cnn.
defaults:
  - override /dataset: location
  - override /split: memguard
  - override /target: mlp_sgd
  - override /defense: memguard
  - override /attack: classifier

fpr: [0.01]
defense:
  hidden: [512, 256, 128, 64]
  epochs: 400
  learning_rate: 0.001
