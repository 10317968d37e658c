"""The surrogate's evidence for any task: did the outputs move the way that training pulls them?"""

import numpy as np

from mia.arrays import Floats
from mia.attacks.surrogate.neighbours import Neighbours

_TINY = 1e-6


class PullNeighbours(Neighbours):
    @property
    def _reads_labels(self) -> bool:
        return True

    def _columns(self, outputs: Floats, residual: Floats, spread: Floats) -> Floats:
        return np.column_stack([self._excess(outputs, residual), self._signal(outputs)])

    def _second_columns(self, outputs: Floats, residual: Floats, distorted: bool) -> list[Floats]:
        return []
