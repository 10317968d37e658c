defaults:
  - /target/causal_lm@_here_
