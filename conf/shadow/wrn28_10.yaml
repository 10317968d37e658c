defaults:
  - /target/wrn28_10@_here_
