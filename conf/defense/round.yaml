defaults:
  - override /attack@_global_.attack: boundary

_target_: mia.defenses.rounding.Round
decimals: 2
