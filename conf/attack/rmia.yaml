_target_: mia.attacks.rmia.Rmia
n_shadows: 8
offline: false
offline_a: null  # null: tuned on a shadow
gamma: 1.0
confidence: softmax  # or taylor
temperature: 1.0
trim: 0.0  # of the shadows, from each end of a mean
queries: null  # views of an image, up to 18; null: itself and its mirror
