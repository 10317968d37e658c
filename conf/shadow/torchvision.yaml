defaults:
  - /target/torchvision@_here_
