_target_: mia.data.shokri.Purchase100
path: null
url: https://github.com/privacytrustlab/datasets/raw/master
