# The family and capacity that best imitate the target's answers.
_target_: mia.lab.stand_ins.StandIn
hardware: ${trainer}
