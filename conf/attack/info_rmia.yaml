_target_: mia.attacks.info_rmia.InfoRmia
