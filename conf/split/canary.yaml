_target_: mia.data.canaries.CanarySplit
kind: crafted  # or outliers, mislabelled
count: null  # canaries that get a coin; null: 2,000, or as many as the data gives
claimed_epsilon: null  # for a target that is private by itself; null: the defense's
delta: null  # of that claim; null: the defense's, or 1e-5
member: 0.3  # real records that are trained on
nonmember: 0.1  # real records that measure the utility
subset: null  # at most so many real records in all
defender: 0.1  # of the public records, where a defense needs non-members
