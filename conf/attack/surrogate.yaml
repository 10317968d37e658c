defaults:
  - shared/neighbours@_here_

_target_: mia.attacks.surrogate.Surrogate
fit_on: all  # or public: nothing is fitted to the candidates
contrast: true  # false: the plain residual
