"""The surrogate's evidence for any task: did the outputs move the way that training pulls them?"""

import numpy as np

from mia.arrays import Floats
from mia.attacks.surrogate.neighbours import Neighbours

_SMALL = 0.02  # sizes below it are mostly chance


class PullNeighbours(Neighbours):
    @property
    def _reads_labels(self) -> bool:
        """With one output they gained nothing in development, and they cost a second kernel."""
        return len(self.records.classes) > 1

    def _columns(self, outputs: Floats, residual: Floats, spread: Floats) -> Floats:
        task, excess = self.records.task, self._excess(outputs, residual)
        pull = task.pull(task.restored(outputs - residual), self.records.labels)
        along = (residual * pull).mean(axis=1) / (_size(pull) + 1e-9)
        columns = [excess, self._signal(outputs), excess / spread, along, along / spread]
        columns += [np.log(_size(each) + _SMALL) for each in (pull, residual)]
        if self._reads_labels:
            columns.append(self._excess(outputs, self._ridge(self._label_votes, outputs, 1e-3)))
        return np.column_stack(columns)


def _size(rows: Floats) -> Floats:
    return np.sqrt(np.mean(rows**2, axis=1))
