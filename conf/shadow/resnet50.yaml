defaults:
  - /target/resnet50@_here_
