defaults:
  - /target/histology_cnn@_here_
