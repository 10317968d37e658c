defaults:
  - shared/convnet@_here_

_target_: mia.models.convnets.HistologyCnn
recipe: memguard
