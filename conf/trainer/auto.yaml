_target_: mia.models.hardware.Hardware
accelerator: auto
threads: null  # null: every core
