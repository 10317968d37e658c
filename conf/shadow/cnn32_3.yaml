defaults:
  - /target/cnn32_3@_here_
