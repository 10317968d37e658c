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
from mia.tasks.logits import with_two_columns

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

    `model` has `predict_proba` or is a function of such a batch. MemGuard needs the features of
    its `members` and of some `nonmembers`. Keep its `secret` across restarts: by default it is
    new each time, and then so are the coins.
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


def _logits(predict: Callable[[Any], Any], outputs: str, table: TableFeatures) -> Floats:
    rows = np.arange(len(table))
    values = in_equal_batches(lambda batch: predict(batch.features), Records(table, rows, rows, ()))
    values = values.astype(np.float64).reshape(len(table), -1)
    if not np.isfinite(values).all():
        raise InputError("The model gave outputs that are not finite.")
    if outputs == "logits":
        return with_two_columns(values)
    if values.shape[1] == 1:
        values = np.column_stack([1 - values, values])
    if values.min() < 0 or not np.allclose(values.sum(axis=1), 1, atol=0.01):
        raise InputError("The model's outputs are no probabilities. Pass outputs='logits'.")
    return np.log(values.clip(min=_FLOOR))
