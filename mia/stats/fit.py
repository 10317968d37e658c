"""How well a model's outputs go with the labels."""

from typing import NamedTuple

import numpy as np

from mia.arrays import Floats, Ints, Mask

HARDLY_RELATED = 0.6  # AUC
_MAX_CELLS, MAX_COLUMNS_RANKED = 1 << 20, 50


class Fit(NamedTuple):
    auc: float  # over all columns' pairs of a positive and a negative record
    error: float  # its standard error
    chance_error: float  # the same, if outputs and labels are unrelated

    @property
    def is_by_chance(self) -> bool:
        """No better than chance, on enough records that a useful model would show."""
        return (
            self.auc - 2 * self.chance_error <= 0.5 and self.auc + 2 * self.error < HARDLY_RELATED
        )

    @classmethod
    def of(cls, scores: Floats, is_positive: Mask, *, exclusive: bool = False) -> "Fit":
        """Both are (records, columns). With `exclusive`, a record is positive in just one."""
        from scipy import stats

        ranks = stats.rankdata(scores, axis=0)
        n, sizes = len(scores), is_positive.sum(axis=0)
        pairs = sizes * (n - sizes)
        if not pairs.any():
            return cls(0.5, 0.5, 0.5)
        auc = float(
            ((ranks * is_positive).sum(axis=0) - sizes * (sizes + 1) / 2).sum() / pairs.sum()
        )
        # Mann and Whitney's variance. Two classes say the same thing twice.
        n_columns = int(np.count_nonzero(pairs))
        repeats = n_columns / max(n_columns - 1, 1) if exclusive else 1
        by_chance = float(np.sqrt(repeats * (n + 1) / 12 / pairs.sum()))
        return cls(auc, by_chance * 2 * (auc * (1 - auc)) ** 0.5, by_chance)


def sampled_rows(outputs: Floats) -> Ints:
    """Enough of them to measure a fit."""
    return np.random.default_rng(0).permutation(len(outputs))[: _MAX_CELLS // outputs.shape[1]]
