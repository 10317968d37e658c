"""The surrogate's evidence on a classifier with one class a record."""

import numpy as np
from scipy import linalg, special

from mia.arrays import Floats
from mia.attacks.surrogate.neighbours import Neighbours


class ClassNeighbours(Neighbours):
    @property
    def _reads_labels(self) -> bool:
        return len(self.records.classes) > 2

    def _columns(self, outputs: Floats, residual: Floats, spread: Floats) -> Floats:
        excess = self._excess(outputs, residual)
        columns = [excess, self._signal(outputs), excess / spread]
        if self._reads_labels:
            from_labels = self._ridge(self._label_votes, outputs, 1e-3)
            columns += [self._excess(outputs, from_labels), self._shape(outputs, residual)]
        return np.column_stack(columns)

    def _for_trees(self, outputs: Floats) -> Floats:
        """The gaps to the first logit."""
        return outputs[:, 1:] - outputs[:, :1]

    def _from_trees(self, residuals: Floats) -> Floats:
        return self.records.task.standardised(np.pad(residuals, [(0, 0), (1, 0)]))

    def _shape(self, outputs: Floats, residual: Floats) -> Floats:
        """How far the residual points to the label, given how errors of the classes go together."""
        rows, labels, known = np.arange(len(outputs)), self.records.labels, residual[self.known]
        variances, axes = linalg.eigh((known.T @ known).astype(np.float64) / len(known))
        variances = variances.clip(min=0) + 1e-3 * variances.mean() + 1e-12
        rivals = outputs - residual
        rivals[rows, labels] = -np.inf
        whitened, sphered = (
            residual @ ((axes * variances**-power) @ axes.T).astype(np.float32)
            for power in (1, 0.5)
        )
        return np.column_stack(
            [
                residual[rows, labels],
                whitened[rows, labels] / np.sqrt((axes**2 / variances).sum(axis=1))[labels],
                sphered[rows, labels] - (special.softmax(rivals, axis=1) * sphered).sum(axis=1),
                np.log((residual**2).sum(axis=1) + 1e-12),
            ]
        )
