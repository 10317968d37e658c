defaults:
  - random
  - _self_

member: 0.5
nonmember: 0.1
calibration: 0.1
