defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.WideResNet
width: 10
recipe: lira
