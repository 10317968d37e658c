defaults:
  - override /target@_global_.target: histology_cnn
  - override /regressor@_global_.regressor: frozen

_target_: mia.data.sources.chmnist.ChMnist
path: null
url: https://zenodo.org/records/53169/files
