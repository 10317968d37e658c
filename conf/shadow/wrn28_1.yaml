defaults:
  - /target/wrn28_1@_here_
