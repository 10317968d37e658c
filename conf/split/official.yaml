_target_: mia.data.split.OfficialSplit
member: 0.5  # of the training set
subset: null  # at most so many records in all
defender: 0.5  # of the public records, where a defense needs non-members
