"""A defense around a model of your own."""

import secrets
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from mia.arrays import Floats
from mia.data.batches import in_equal_batches
from mia.data.modalities.encoding import TableFeatures
from mia.data.records import Records
from mia.defenses.base import LearningDefense, OutputDefense
from mia.errors import InputError
from mia.tasks.base import OutputKind
from mia.tasks.logits import as_logits, with_two_columns

_FLOOR = 1e-30  # for the logarithm of a zero


def protect(
    model: Any,
    defense: OutputDefense | LearningDefense,
    *,
    members: Any = None,
    nonmembers: Any = None,
    outputs: Literal["probabilities", "logits"] = "probabilities",
    secret: bytes | str | None = None,
    seed: int = 0,
) -> Callable[[Any], Floats]:
    """A function from an array or a DataFrame of queries to the probabilities to give out.

    Args:
        model: It has `predict_proba`, or is a function of such a batch.
        defense: One that changes the outputs, such as `TopK()` or `MemGuard()`.
        members: For MemGuard, the features of the model's training records.
        nonmembers: For MemGuard, the features of some other records.
        outputs: What a function gives.
        secret: Decides MemGuard's coins. Keep it across restarts: by default it is new each time.
        seed: For MemGuard's classifier.

    Example:
        >>> from mia.defenses.rounding import Round
        >>> protect(lambda batch: batch, Round(decimals=1))([[0.26, 0.74]]).tolist()
        [[0.3, 0.7]]
    """
    if outputs not in ("probabilities", "logits"):
        raise InputError(f"outputs={outputs!r} is neither 'probabilities' nor 'logits'.")
    logits = partial(_logits, getattr(model, "predict_proba", model), outputs)
    if isinstance(defense, OutputDefense):
        return lambda queries: defense.release(special.softmax(logits(_table(queries)), axis=1))
    if not isinstance(defense, LearningDefense):
        raise InputError(f"{type(defense).__name__} changes training, so it cannot wrap a model.")
    if members is None or nonmembers is None:
        raise InputError(f"{type(defense).__name__} needs `members` and `nonmembers`.")
    examples = defense.examples(logits(_table(members)), logits(_table(nonmembers)))
    fitted: Any = defense.learner.fit(examples, seed)
    key = (secret.encode() if isinstance(secret, str) else secret) or secrets.token_bytes(32)
    return lambda queries: defense.answer(table := _table(queries), logits(table), fitted, key)


def _table(queries: Any) -> TableFeatures:
    table = queries if isinstance(queries, pd.DataFrame) else np.asarray(queries)
    if table.ndim < 2 or not len(table):
        raise InputError(f"Queries need one row each, and these have the shape {table.shape}.")
    return pd.DataFrame(table) if table.ndim == 2 and _holds_text(table) else table


def _holds_text(table: TableFeatures) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "OSU"


def _logits(predict: Callable[[Any], Any], outputs: OutputKind, table: TableFeatures) -> Floats:
    rows = np.arange(len(table))
    values = in_equal_batches(lambda batch: predict(batch.features), Records(table, rows, rows, ()))
    values = values.astype(np.float64).reshape(len(table), -1)
    if not np.isfinite(values).all():
        raise InputError("The model gave outputs that are not finite.")
    is_whole = values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1, atol=0.01)
    if outputs == "probabilities" and (values.min() < 0 or not is_whole):
        raise InputError("The model's outputs are no probabilities. Pass outputs='logits'.")
    # With a fixed floor, so that an answer does not depend on the rest of its batch.
    return with_two_columns(values) if outputs == "logits" else as_logits(values, outputs, _FLOOR)
