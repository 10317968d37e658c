defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.Cnn32
pools: 3
recipe: lira
