defaults:
  - /target/resnet10@_here_
