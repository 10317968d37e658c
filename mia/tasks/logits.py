"""Whatever a classifier answers, as finite logits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Floats
from mia.errors import InputError
from mia.tasks.base import OutputKind
from mia.tasks.columns import output_matrix
from mia.tasks.labels import class_name, columns_of

FLOOR = 1e-300
_SUM_TOLERANCE = 0.01  # of half-precision probabilities
_RANGE_TOLERANCE = 1e-4  # exported models round past 0 and 1, and people add a little before a log
_MAX_UNNAMED_CLASSES = 30  # more whole numbers than that are a score
_SATURATED = 30  # a logit whose probability is 1 in all but the last digits
_ROWS_PER_BLOCK = 1 << 16


def predicted_classes(
    outputs: np.ndarray, names: Sequence[str] | None
) -> tuple[Floats, list[str]] | None:
    """Logits and their classes, if the outputs are one label a record.

    `names` are the labels of the data, if it has any. 0 and 1 are probabilities as well.
    """
    if outputs.size != len(outputs) or (outputs.dtype.kind == "f" and (outputs % 1 != 0).any()):
        return None
    codes, distinct = pd.factorize(outputs.ravel(), sort=True, use_na_sentinel=False)
    given = list(map(class_name, distinct))
    if set(given) <= {"0", "1"} and len(names or "") <= 2 and not set(given) <= set(names or ""):
        return None
    if names is None and 1 < len(given) <= min(_MAX_UNNAMED_CLASSES, len(codes) // 10):
        names = given
    if None in (places := columns_of(given, names or [])):
        return None
    one_hot = np.array(places)[codes, None] == np.arange(len(names or []))
    return _from_probabilities(one_hot.astype(np.float64)), list(names or [])


def as_logits(outputs: Any, kind: OutputKind = "auto", floor: float | None = None) -> Floats:
    """One column is the second of two classes.

    A probability of 0 counts as `floor`, by default a tenth of the smallest other one.
    """
    values = output_matrix(outputs)
    low, high = values.min(), values.max()
    if kind != "logits":
        totals = values.sum(axis=1)
        if low >= 0 and values.shape[1] > 1 and totals[0] > 2 and np.ptp(totals) < 0.1 * totals[0]:
            # Percentages, or votes.
            if np.allclose(totals, 100, rtol=0.05):
                return _from_probabilities((values / 100).clip(max=1), floor)
            if np.allclose(totals, totals[0]):
                return _from_probabilities((values / totals[0]).clip(max=1), floor)
        if low >= -_RANGE_TOLERANCE and high <= 1 + _RANGE_TOLERANCE:
            return _from_probabilities(values.clip(0, 1), floor)
    if values.shape[1] == 1 and low >= (_SATURATED if kind == "logits" else 0):
        raise InputError(
            f"The outputs run from {low:g} to {high:g}, like a score on a scale of its own, and "
            "are neither probabilities nor labels. Turn them into probabilities"
            + ("." if low >= _SATURATED else ", or if they are logits, declare them as logits.")
        )
    if kind == "probabilities":
        raise InputError(
            f"The probabilities run from {low:g} to {high:g}. Give fractions between 0 and 1, or "
            "declare them as logits."
        )
    finite = values[np.isfinite(values)] if np.isinf(values).any() else values
    return with_two_columns(values.clip(finite.min(initial=0) - 1, finite.max(initial=0) + 1))


def _from_probabilities(values: Floats, floor: float | None = None) -> Floats:
    if values.shape[1] == 1:
        values = np.column_stack([1 - values, values])
    sample = values[:_ROWS_PER_BLOCK]
    step = next((10.0**-d for d in range(7) if np.allclose(sample.round(d), sample, 0, 1e-7)), 0)
    rounding = 0 if step == 1 else np.count_nonzero(values, axis=1) * step / 2
    if (over := values.sum(axis=1) > 1 + rounding + _SUM_TOLERANCE).any():
        raise InputError(
            f"The probabilities of record {over.argmax() + 1:,} add up to "
            f"{values[over.argmax()].sum():.3g}. For a multi-label model, give the labels as "
            "columns of 0 and 1, or name the task: multilabel. Otherwise give one column per "
            "class, or declare them as logits."
        )
    floor = floor or min(float(values.min(where=values > 0, initial=1)), 0.1) / 10
    blocks = np.split(values, range(_ROWS_PER_BLOCK, len(values), _ROWS_PER_BLOCK))
    return np.concatenate([logits_of(block, floor) for block in blocks])


def logits_of(probabilities: Floats, floor: float) -> Floats:
    """The zeros share what is missing to 1, as an attacker would guess.

    The logarithm of a tiny constant would swamp the other signals, and flatter the defense.
    """
    zeros = probabilities == 0
    missing = 1 - probabilities.sum(axis=1, keepdims=True)
    guess = np.maximum(missing / zeros.sum(axis=1, keepdims=True).clip(min=1), floor)
    smallest = probabilities.min(axis=1, keepdims=True, where=~zeros, initial=1)
    return np.log(np.where(zeros, np.minimum(guess, smallest / 2).clip(min=FLOOR), probabilities))


_ABSENT_CLASS_MARGIN = 10.0  # how far below the others a class lies that training never saw


def with_two_columns(logits: Floats) -> Floats:
    """A binary model's one logit z as (0, z)."""
    return np.column_stack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits


def with_absent_classes(logits: Floats, columns: Sequence[int], n_classes: int) -> Floats:
    """The logits in the given columns, and the other classes far below them."""
    absent = logits.min(axis=1, keepdims=True) - _ABSENT_CLASS_MARGIN
    widened = absent.repeat(n_classes, axis=1)
    widened[:, columns] = logits
    return widened
