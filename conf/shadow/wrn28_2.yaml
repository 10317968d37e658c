defaults:
  - /target/wrn28_2@_here_
