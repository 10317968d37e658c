# The attack reads the target's answers as they are.
