defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.FastNet
width: 32
recipe: fast
