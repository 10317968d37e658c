defaults:
  - _self_
  - trainer: auto
  - split: random
  - target: mlp
  - shadow: same
  - regressor: mlp
  - attack: surrogate
  - defense: none  # after attack, as one that coarsens the answers brings its own default
  - denoise: none
  - logger: none
  - dataset: digits  # after the groups for which a dataset brings its own default
  - experiment: null
  - override hydra/job_logging: disabled
  - override hydra/sweeper: mia

seed: 0
search_seed: null  # searches run on this seed's split, once for all seeds; null: on each seed's own
fpr: [0.01, 0.001]
groups: []  # columns of a table; the FPR is also held within each of their values
person: null  # a column of a table that says whose each row is; people are then split and counted
informed: true  # the attacker's shadows get the target's kind of defense
export_shadows: false  # write each model's answers by record to shadows.npz
data_dir: data
cache_dir: null  # null: the user's cache folder
worker: 0  # -m 'worker=range(8)' runs a job 8 times over, and the copies share its training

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
