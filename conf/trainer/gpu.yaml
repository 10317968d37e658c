_target_: mia.models.hardware.Hardware
accelerator: gpu
threads: null  # null: every core
