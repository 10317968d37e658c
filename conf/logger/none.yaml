# Results stay on this machine.
