_target_: mia.defenses.dp_sgd.DpSgd
epsilon: 8.0
delta: 1e-5
max_grad_norm: 1.0
