_target_: mia.report.wandb.WandbLogger
project: mia
entity: null
name: null
tags: []
mode: auto  # auto (online if there is a login) or offline
