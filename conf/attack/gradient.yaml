_target_: mia.attacks.gradient.Gradient
contrast: true  # false: the parts of the evidence count equally
