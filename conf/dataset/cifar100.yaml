defaults:
  - override /split@_global_.split: official
  - override /target@_global_.target: resnet50
  - override /regressor@_global_.regressor: finetuned

_target_: mia.data.sources.cifar.Cifar100
path: null
url: https://www.cs.toronto.edu/~kriz
