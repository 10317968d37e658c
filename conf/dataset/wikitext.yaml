defaults:
  - override /target@_global_.target: causal_lm
  - override /regressor@_global_.regressor: language_model

_target_: mia.data.sources.wikitext.WikiText
size: 103  # or 2
chunk: 100  # words
split_by: article  # or chunk, as in the papers
path: null
url: https://huggingface.co/datasets/Salesforce/wikitext/resolve/main
