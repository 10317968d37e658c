_target_: mia.models.hardware.Hardware
accelerator: cpu
threads: null  # null: every core
