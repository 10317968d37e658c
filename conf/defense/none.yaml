# The target answers as it was trained to.
