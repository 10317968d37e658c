from typing import ClassVar

import numpy as np

from mia.arrays import Floats
from mia.settings import Count, settings


@settings
class TopK:
    """The k largest probabilities as they are, and zero for the others (Shokri et al. 2017)."""

    k: Count = 3

    name: ClassVar[str] = "top_k"
    keeps_labels: ClassVar[bool] = True
    floor: ClassVar[float] = 1e-17

    def release(self, probabilities: Floats) -> Floats:
        hidden = np.argsort(-probabilities, axis=1, kind="stable")[:, self.k :]
        released = probabilities.copy()
        np.put_along_axis(released, hidden, 0, axis=1)
        return released
