# @package _global_
# The same with the paper's attacker: one undefended shadow, on half of its own records.
defaults:
  - memguard
  - _self_

informed: false
attack:
  network: large
  shadows: public
  n_shadows: 1
