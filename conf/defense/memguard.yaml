_target_: mia.defenses.memguard.MemGuard
budget: 0.5  # the expected L1 distortion, at most
hidden: [256, 128, 64]
epochs: 400
batch_size: 64
learning_rate: 0.001
hardware: ${trainer}
