defaults:
  - shared/convnet@_here_

_target_: mia.models.vision.convnets.HistologyCnn
recipe: memguard
