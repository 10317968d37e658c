"""Run a user's code without moving the random generators that the user's program draws from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mia.runtime.devices import seeded


@contextmanager
def own_random_state(seed: int) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        with seeded(seed):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
