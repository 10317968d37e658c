defaults:
  - shared/neighbours@_here_

_target_: mia.attacks.combined.Combined
n_shadows: 4  # or 0
gradient: null  # read a network's weights; null: unless its answers are defended
retrain: null  # retrain its last stage; null: where there are no shadows
contrast: true  # false: the parts of the evidence count equally
