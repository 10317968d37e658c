defaults:
  - /target/cnn32_1@_here_
