"""A tree's file says how many training records reached each leaf.

That is one equation a leaf: the members among the records that reach it add up to its count.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mia.arrays import Floats, Ints, Labels

MAX_CELLS = 1 << 24  # records times trees
# For counts that are exact, and for those of a bootstrap or of more records than are audited.
_RIDGES, _ITERATIONS = (0.03, 1.0), 150


class Leaves(NamedTuple):
    reached: Ints  # (records, trees): the number of a leaf in its tree
    counts: Sequence[Floats]  # for each tree, by that number
    weights: Floats  # like `reached`: how much the record would have counted there
    # For each tree, its class, if `weights` are probabilities whose errors are what counts.
    classes: Ints | None = None

    @classmethod
    def of(cls, reached: Any, counts: Sequence[Floats], weights: Floats | None = None) -> "Leaves":
        reached = np.asarray(reached, np.int32).reshape(len(reached), -1)
        weights = np.ones(reached.shape) if weights is None else weights
        return cls(reached, counts[: reached.shape[1]], weights.astype(np.float32))

    @classmethod
    def beside(cls, models: Sequence["Leaves"]) -> "Leaves":
        reached, counts, weights, _ = zip(*models, strict=True)
        return cls(np.hstack(reached), [*chain(*counts)], np.hstack(weights))

    def labelled(self, labels: Labels) -> "Leaves":
        if self.classes is None:
            return self
        errors = np.abs(self.weights - (labels.reshape(-1, 1) == self.classes))
        return Leaves(self.reached, self.counts, errors)

    def first(self, n_trees: int) -> "Leaves":
        if n_trees >= len(self.counts):
            return self
        return Leaves.of(self.reached[:, :n_trees].copy(), self.counts, self.weights[:, :n_trees])


def shares_of(parts: Sequence[Leaves]) -> list[Floats]:
    """For consecutive batches: how much more than the average each record is needed as a member."""
    from scipy.sparse.linalg import lsqr

    reached, counts = np.concatenate([part.reached for part in parts]), parts[0].counts
    weights = np.concatenate([part.weights for part in parts])
    n, n_trees, sizes = len(reached), len(counts), list(map(len, counts))
    columns = (reached + np.cumsum([0, *sizes[:-1]])).ravel()
    rows = sparse.csr_array(
        (weights.ravel().astype(np.float64), columns, np.arange(n + 1) * n_trees), (n, sum(sizes))
    )
    among_all, tree = rows.sum(axis=0), np.repeat(np.arange(n_trees), sizes)
    trained = np.concatenate(counts) * (among_all > 0)
    share = np.bincount(tree, trained) / np.bincount(tree, among_all).clip(min=1e-30)
    excess = trained / share.clip(min=1e-30)[tree] - among_all
    scale = 1 / np.sqrt(rows.power(2).sum(axis=0)).clip(min=1e-6)
    equations = (rows @ sparse.diags_array(scale)).T
    return [
        lsqr(equations, excess * scale, ridge**0.5, iter_lim=_ITERATIONS)[0] for ridge in _RIDGES
    ]
