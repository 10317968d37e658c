defaults:
  - override /split@_global_.split: official
  - override /target@_global_.target: fastnet
  - override /regressor@_global_.regressor: frozen

_target_: mia.data.sources.fashion_mnist.FashionMnist
path: null
url: http://fashion-mnist.s3-website.eu-central-1.amazonaws.com
