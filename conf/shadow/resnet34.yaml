defaults:
  - /target/resnet34@_here_
