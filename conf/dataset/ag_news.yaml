defaults:
  - override /target@_global_.target: causal_lm
  - override /regressor@_global_.regressor: language_model

_target_: mia.data.sources.ag_news.AgNews
path: null
url: https://huggingface.co/datasets/fancyzhx/ag_news/resolve/main
