_target_: mia.data.sources.shokri.Location
path: null
url: https://github.com/privacytrustlab/datasets/raw/master
