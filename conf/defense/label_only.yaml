defaults:
  - override /attack@_global_.attack: boundary

_target_: mia.defenses.label_only.LabelOnly
