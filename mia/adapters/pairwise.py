"""Scores of one class against another, as support vector machines give them."""

from itertools import combinations

import numpy as np

from mia.arrays import Floats


def one_against_rest(pairs: Floats, n_classes: int) -> Floats:
    """Per class, its wins plus less than half a win for its margins, as scikit-learn has it.

    The columns are the pairs (0, 1), (0, 2), ..., (1, 2), ..., positive where the first wins.
    """
    wins, margins = np.zeros((2, len(pairs), n_classes))
    for column, (first, second) in zip(pairs.T, combinations(range(n_classes), 2), strict=True):
        wins[:, first] += column >= 0
        wins[:, second] += column < 0
        margins[:, first] += column
        margins[:, second] -= column
    return wins + margins / (3 * (np.abs(margins) + 1))
