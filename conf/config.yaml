defaults:
  - _self_
  - trainer: auto
  - target: mlp
  - shadow: same
  - regressor: mlp
  - attack: quantile
  - logger: none
  - dataset: digits  # after the groups for which a dataset brings its own default
  - override hydra/job_logging: disabled

seed: 0
fpr: [0.01, 0.001]
data_dir: data
cache_dir: null  # null: the user's cache folder

split:
  _target_: mia.data.split.RandomSplit
  member: 0.3
  nonmember: 0.15
  calibration: 0.15
  public: null  # null: the rest

hydra:
  job:
    name: mia
  run:
    # With microseconds, so that runs started together never share a folder.
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  help:
    header: |
      Train a target model and measure what it reveals about its members.
      Example: dataset=location attack=lira attack.n_shadows=8 seed=1
