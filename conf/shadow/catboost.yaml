defaults:
  - /target/catboost@_here_
