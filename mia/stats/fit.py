"""How well a model's outputs go with the labels."""

from typing import NamedTuple

import numpy as np
from scipy import special

from mia.arrays import Floats, Ints

HARDLY_RELATED = 0.6  # AUC
_MAX_CELLS, _MAX_CLASSES = 1 << 20, 50


class Fit(NamedTuple):
    auc: float  # of each class's probability, for that class against the rest
    error: float  # its standard error
    chance_error: float  # the same, if outputs and labels are unrelated

    @property
    def is_by_chance(self) -> bool:
        """No better than chance, on enough records that a useful model would show."""
        return (
            self.auc - 2 * self.chance_error <= 0.5 and self.auc + 2 * self.error < HARDLY_RELATED
        )

    @classmethod
    def of(cls, logits: Floats, labels: Ints) -> "Fit":
        from scipy import stats

        classes = np.argsort(-np.bincount(labels), kind="stable")[:_MAX_CLASSES]
        rows = np.random.default_rng(0).permutation(len(labels))[: _MAX_CELLS // logits.shape[1]]
        is_class = labels[rows, None] == classes
        ranks = stats.rankdata(special.log_softmax(logits[rows], axis=1)[:, classes], axis=0)
        n, sizes = len(rows), is_class.sum(axis=0)
        pairs = sizes * (n - sizes)
        if not pairs.any():
            return cls(0.5, 0.5, 0.5)
        auc = float(((ranks * is_class).sum(axis=0) - sizes * (sizes + 1) / 2).sum() / pairs.sum())
        # Mann and Whitney's variance. Two classes say the same thing twice.
        n_classes = int(np.count_nonzero(pairs))
        repeats = n_classes / max(n_classes - 1, 1)
        by_chance = float(np.sqrt(repeats * (n + 1) / 12 / pairs.sum()))
        return cls(auc, by_chance * 2 * (auc * (1 - auc)) ** 0.5, by_chance)
