defaults:
  - override /split@_global_.split: half
  - override /target@_global_.target: resnet50
  - override /regressor@_global_.regressor: finetuned

_target_: mia.data.sources.cinic.Cinic10
path: null
url: https://datashare.is.ed.ac.uk/bitstream/handle/10283/3192
