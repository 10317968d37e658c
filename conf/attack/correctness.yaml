_target_: mia.attacks.correctness.Correctness
