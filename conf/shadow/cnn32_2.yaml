defaults:
  - /target/cnn32_2@_here_
