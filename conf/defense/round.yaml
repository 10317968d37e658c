_target_: mia.defenses.rounding.Round
decimals: 2
