"""Logits in a fixed space per record, for queries whose whole vectors would take gigabytes."""

from collections.abc import Callable

import numpy as np
from scipy import special

from mia.arrays import Floats, Ints
from mia.data.records import Records

MAX_WHOLE = 1 << 22  # logits per query
TOP = 10


def is_reducible(records: Records) -> bool:
    is_wide = records.task.has_classes and len(records.classes) > 2 * TOP + 2
    return is_wide and not records.modality.has_columns


def is_large(records: Records) -> bool:
    """This may decide how logits are stored, but never a signal's value."""
    return len(records) * len(records.classes) > MAX_WHOLE


def keeps(signal: Callable[[Floats, Ints], np.ndarray], n_classes: int) -> bool:
    """Whether reducing leaves the signal as it is, tried on flat, peaked and tied logits."""
    rng = np.random.default_rng(0)
    spread = rng.normal(size=(24, n_classes)) * np.geomspace(0.1, 30, 24)[:, None]
    logits = np.concatenate([spread, spread.round()])
    labels = rng.integers(n_classes, size=len(logits))
    labels[::2] = logits[::2].argmax(axis=1)
    back = expand(reduce(logits, labels), labels, n_classes)
    return np.allclose(signal(back, labels), signal(logits, labels), rtol=1e-9, atol=1e-12)


def reduce(logits: Floats, labels: Ints) -> Floats:
    """Per row: the label's logit, the rest's log-sum-exp, the top other logits, their classes."""
    rows, others = np.arange(len(labels)), logits.astype(np.float64)
    others[rows, labels] = -np.inf
    classes = np.argpartition(others, -TOP, axis=1)[:, -TOP:]
    top = np.take_along_axis(others, classes, axis=1)
    np.put_along_axis(others, classes, -np.inf, axis=1)
    columns = [logits[rows, labels], special.logsumexp(others, axis=1), top, classes]
    return np.column_stack(columns).astype(logits.dtype)


def expand(reduced: Floats, labels: Ints, n_classes: int) -> Floats:
    """The rest share their mass evenly, which keeps the hinge, the log-odds and the prediction."""
    own, rest, top, classes = np.split(reduced.astype(np.float64), [1, 2, 2 + TOP], axis=1)
    level = np.minimum(rest - np.log(n_classes - TOP - 1), top.min(axis=1, keepdims=True))
    logits = level.repeat(n_classes, axis=1)
    np.put_along_axis(logits, classes.astype(np.int64), top, axis=1)
    np.put_along_axis(logits, labels[:, None], own, axis=1)
    return logits
