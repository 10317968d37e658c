defaults:
  - /target/wrn28_5@_here_
