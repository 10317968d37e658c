defaults:
  - /target/text_classifier@_here_
