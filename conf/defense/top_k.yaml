defaults:
  - override /attack@_global_.attack: boundary

_target_: mia.defenses.top_k.TopK
k: 3
