defaults:
  - override /split@_global_.split: half
  - override /target@_global_.target: fastnet
  - override /regressor@_global_.regressor: frozen

_target_: mia.data.sources.image_folder.ImageFolder
path: ???
image_size: null  # null: the images' usual shorter side, at most 224
