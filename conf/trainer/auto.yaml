_target_: mia.runtime.hardware.Hardware
accelerator: auto
threads: null  # null: every core, or this job's share in a parallel sweep
graphs: true  # on a GPU, replay training steps as CUDA graphs

# For networks on images.
devices: 1  # or all
precision: auto  # or float32, bfloat16
compile: auto  # auto: for a long training on a GPU
workers: null  # threads that decode files ahead; null: every core for a GPU, none for a CPU
