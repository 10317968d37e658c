"""Ask a user's model about all records, batch by batch."""

from typing import Any

import numpy as np

from mia.adapters.base import Predict
from mia.adapters.inputs import Inputs, comes_from
from mia.arrays import Ints
from mia.errors import InputError, MiaError, first_line
from mia.runtime import progress
from mia.tasks.columns import OTHER_MODELS

_CELLS_PER_BATCH, _MAX_BATCH = 1 << 20, 1 << 15
_ROWS_PROBED = 256
# As shares of the answers' spread. The shape of a batch changes how a network rounds.
_BETWEEN_CALLS, _BETWEEN_BATCHES = 1e-4, 0.03


def batches_of(inputs: Inputs, rows: Ints) -> list[Ints]:
    size = inputs.batch_size or min(max(_CELLS_PER_BATCH // inputs.width, 16), _MAX_BATCH)
    return np.split(rows, range(size, len(rows), size))


def ask(predict: Predict, inputs: Inputs, rows: Ints | None = None) -> np.ndarray:
    rows, parts = np.arange(len(inputs)) if rows is None else rows, []
    with progress.task("Querying the model", len(rows), announce=False) as advance:
        for batch in batches_of(inputs, rows):
            parts.append(_answer(predict, inputs, batch))
            advance(len(batch))
    return np.concatenate(parts)


def answers_vary(predict: Predict, inputs: Inputs, outputs: np.ndarray) -> bool:
    """From call to call, as with dropout, or with the batch, as with batch norm in training mode.

    `outputs` are the answers to all records in their order.
    """
    rows = np.random.default_rng(0).permutation(len(inputs))[:_ROWS_PROBED]
    first, second = (ask(predict, inputs, rows) for _ in range(2))
    if first.shape != outputs[rows].shape:
        return False
    if outputs.dtype.kind != "f":
        return bool((first != second).any() or (first != outputs[rows]).any())
    first, second, usual = (
        np.nan_to_num(each.astype(np.float64), posinf=0, neginf=0)
        for each in (first, second, outputs[rows])
    )
    spread = (usual - usual.mean(axis=0)).std() + 1e-6 * np.abs(usual).max()
    return bool(
        (first - second).std() > _BETWEEN_CALLS * spread
        # A loader's own batches are how its owner asks.
        or (not inputs.batch_size and (first - usual).std() > _BETWEEN_BATCHES * spread)
    )


def _is_by_label(outputs: Any, n_records: int) -> bool:
    """As a multi-label forest answers: for each label, the probabilities of 0 and 1."""
    return (
        isinstance(outputs, list)
        and len(outputs) > 1
        and all(
            isinstance(each, np.ndarray) and each.shape in ((n_records, 1), (n_records, 2))
            for each in outputs
        )
        and all(np.allclose(each.sum(axis=1), 1) for each in outputs)
    )


def _is_plain(outputs: Any) -> bool:
    """So that torch is not imported for it."""
    if isinstance(outputs, list):
        return not any(comes_from(part, "torch") for part in outputs[:3])
    return isinstance(outputs, np.ndarray) or comes_from(outputs, "pandas")


def _answer(predict: Predict, inputs: Inputs, rows: Ints) -> np.ndarray:
    try:
        outputs = predict(inputs.batch(rows))
        if _is_by_label(outputs, len(rows)):
            outputs = np.column_stack([each[:, -1] * (each.shape[1] - 1) for each in outputs])
        elif not _is_plain(outputs):
            from mia.adapters.pytorch.modules import scores_in

            outputs = scores_in(outputs)
        outputs = np.asarray(outputs)
    except MiaError:
        raise
    except Exception as error:  # the user's model may raise anything
        raise InputError(
            f"The model failed on the records ({type(error).__name__}: {first_line(error)}). Give "
            "them as it took them in training."
        ) from error
    if outputs.shape[:1] != rows.shape or outputs.ndim > 2:
        raise InputError(
            f"For {len(rows):,} records the model gave the shape {outputs.shape}. It must give "
            f"one row each. {OTHER_MODELS}"
        )
    return outputs
