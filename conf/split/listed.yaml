_target_: mia.data.member_list.ListedSplit
members: ???  # a file with one member a line, or train
nonmembers: auto  # or train, test
subset: null  # at most so many records in all
defender: 0.5  # of the public records, where a defense needs non-members
