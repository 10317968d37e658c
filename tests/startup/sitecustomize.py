"""For the tests' many short processes, which would spend a third of their start in gc."""

import gc

gc.set_threshold(100_000)
