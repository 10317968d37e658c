_target_: mia.defenses.memguard.MemGuard
budget: 0.5  # the expected L1 distortion, at most
hidden: [256, 128, 64]
epochs: 40  # the papers' 400, at learning_rate=0.001, go as far
batch_size: 64
learning_rate: 0.01
hardware: ${trainer}
