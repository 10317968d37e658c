"""How confident a classifier is of a record's class, from its logits, in float64."""

import numpy as np

from mia.arrays import Floats, Ints, Mask


def hinge(logits: Floats, labels: Ints) -> Floats:
    """z_y - max_{j != y} z_j, for logits z of shape (records, classes) and class numbers y.

    Example:
        >>> hinge(np.array([[1.0, 4.0, 2.0]]), np.array([1])).tolist()
        [2.0]
    """
    own, others = _own_and_others(logits, labels)
    return own - others.max(axis=1)


def log_odds(logits: Floats, labels: Ints) -> Floats:
    """log p_y - log(1 - p_y), without forming 1 - p_y, which rounds to 0 when it matters."""
    own, others = _own_and_others(logits, labels)
    top = others.max(axis=1)  # by hand, as SciPy's logsumexp takes three times as long
    return own - top - np.log(np.exp(others - top[:, None]).sum(axis=1))


def is_correct(logits: Floats, labels: Ints) -> Mask:
    return logits.argmax(axis=1) == labels


def _own_and_others(logits: Floats, labels: Ints) -> tuple[Floats, Floats]:
    others = np.array(logits, dtype=np.float64)
    rows = np.arange(len(labels))
    own = others[rows, labels]
    others[rows, labels] = -np.inf
    return own, others
