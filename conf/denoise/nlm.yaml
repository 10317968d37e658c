_target_: mia.defenses.nlm.NonLocalMeans
# null: tuned on a defended shadow
t: null
f: null
h: null
own_weight: largest  # or two, as in the authors' code
normalise: true  # scale the result to add up to 1
