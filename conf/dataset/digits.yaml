_target_: mia.data.digits.Digits
