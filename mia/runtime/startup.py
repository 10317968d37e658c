"""For mia's own commands, which own their process."""

import atexit
import gc
import sys


def collect_seldom() -> None:
    """Python searches for garbage every few thousand new objects, and imports make a million."""
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would report its objects as leaked
        gc.freeze()
