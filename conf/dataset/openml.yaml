defaults:
  - override /target@_global_.target: catboost
  - override /regressor@_global_.regressor: catboost

_target_: mia.data.sources.openml.OpenML
task_id: 361057
path: null  # a prepared table with the label last; replaces the task
url: https://www.openml.org/api/v1/xml
timeout: 600.0
