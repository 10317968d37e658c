defaults:
  - /target/mlp@_here_
