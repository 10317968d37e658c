defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.ResNet
depth: 50
stem: auto  # or small, imagenet
recipe: paper
