defaults:
  - /target/mlp_sgd@_here_
