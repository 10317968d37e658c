defaults:
  - shared/tuning@_here_

_target_: mia.models.language.TextClassifier
name: distilbert/distilbert-base-uncased  # on the Hugging Face Hub, or a folder
epochs: 3
learning_rate: 0.00005
