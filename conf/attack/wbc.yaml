_target_: mia.attacks.wbc.WindowComparison
widths: [2, 3, 4, 6, 9, 13, 18, 25, 32, 40]  # in tokens
