_target_: mia.attacks.loss.Loss
