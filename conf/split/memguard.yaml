_target_: mia.data.split.MemGuardSplit
size: null  # of each role but calibration; null: about a fifth of the data
subset: null  # at most so many records in all
