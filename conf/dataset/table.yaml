defaults:
  - override /target@_global_.target: catboost
  - override /regressor@_global_.regressor: catboost

_target_: mia.data.sources.table.Table
path: ???
label: ???  # a column; for several, a list or a pattern
task: auto  # or classification, regression, multilabel
drop: []
categorical: []
decimal: auto  # or point, comma
encoding: utf-8-sig
sheet: null  # of a workbook; null: the only one with content
