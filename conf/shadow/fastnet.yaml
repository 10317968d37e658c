defaults:
  - /target/fastnet@_here_
