defaults:
  - /target/timm@_here_
