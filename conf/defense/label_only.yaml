_target_: mia.defenses.label_only.LabelOnly
