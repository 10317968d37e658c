defaults:
  - shared/neighbours@_here_

_target_: mia.attacks.learned.Learned
n_shadows: 4
