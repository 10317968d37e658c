defaults:
  - surrogate
  - _self_

_target_: mia.attacks.boundary.Boundary
budget: null  # queries a record; null: 1,000 on tables, 100 on images, 30 on text
n_shadows: 0  # with some, `learned` reads the shares of the labels too
