# @package _global_
# Any image dataset in minutes on a laptop.
defaults:
  - override /target: fastnet
  - override /regressor: frozen

split:
  subset: 12000
regressor:
  image_size: 96
