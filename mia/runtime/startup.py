"""For mia's own commands, which own their process."""

import atexit
import gc


def collect_seldom() -> None:
    """Python searches for garbage after every 700 new objects, and imports make a million."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # nor need it search as the process ends
