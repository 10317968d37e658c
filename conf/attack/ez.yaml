_target_: mia.attacks.ez.ErrorZone
undefined: member  # where no token has lost; zero is as in the authors' code
