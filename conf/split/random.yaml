_target_: mia.data.split.RandomSplit
member: 0.3
nonmember: 0.15
calibration: 0.15
public: null  # null: the rest
subset: null  # at most so many records in all
defender: 0.5  # of the public records, where a defense needs non-members
