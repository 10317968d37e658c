_target_: mia.data.shokri.Location
path: null
url: https://github.com/privacytrustlab/datasets/raw/master
