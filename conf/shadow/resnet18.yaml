defaults:
  - /target/resnet18@_here_
