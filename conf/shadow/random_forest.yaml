defaults:
  - /target/random_forest@_here_
