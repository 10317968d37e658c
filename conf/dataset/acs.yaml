defaults:
  - override /target@_global_.target: catboost
  - override /regressor@_global_.regressor: catboost

_target_: mia.data.sources.acs.Acs
task: Income  # or PublicCoverage, TravelTime, Mobility
state: NY  # or US
year: 2018
path: null  # a prepared table with the label last; replaces the above
url: https://www2.census.gov/programs-surveys/acs/data/pums
