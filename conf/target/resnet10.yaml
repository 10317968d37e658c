defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.ResNet
depth: 10
stem: auto  # or small, imagenet
recipe: paper
