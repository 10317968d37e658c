"""Ask a user's model about all records, and read its answers."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from mia.adapters.base import Predict, adapter_of
from mia.adapters.inputs import Inputs
from mia.adapters.precision import at_common_precision
from mia.adapters.querying import answers_vary, ask
from mia.arrays import Floats, Mask
from mia.errors import InputError
from mia.runtime import progress
from mia.tasks.base import OutputKind, Predictions, Task
from mia.tasks.choosing import task_of
from mia.tasks.labels import label_column

REPEATS = 64  # answers that are averaged, where they vary
_ROWS_COMPARED = 5000


def predictions_of(
    model: Any,
    inputs: Inputs,
    kind: OutputKind = "auto",
    *,
    labels: Any = None,
    task: Task | None = None,  # by default told from the model, the labels and the outputs
    names: Sequence[str] | None = None,  # of the classes; by default the labels'
    is_member: Mask | None = None,
    may_vary: bool = True,
) -> Predictions:
    """Logits where a classifier has them."""
    adapter = adapter_of(model)
    declared = adapter.task(kind)
    if task and declared and task.has_probabilities != declared.has_probabilities:
        raise InputError(
            f"The task is {task.name}, but this {type(model).__name__} is a model for "
            f"{declared.name}."
        )
    if not callable(predict := adapter.predictor(task or declared)):
        raise InputError(
            f"A {type(model).__name__} cannot be audited. Give a fitted estimator, a torch "
            "module, or a function from a batch to its outputs."
        )
    start, outputs = time.perf_counter(), ask(predict, inputs)
    if is_member is not None:
        outputs = at_common_precision(outputs, is_member)
    task = task or task_of(adapter.task(kind), labels, outputs, kind)
    kind = adapter.output_kind(kind) if task.has_probabilities else kind
    predictions = read_outputs(outputs, task, kind, labels, names)
    if may_vary and answers_vary(predict, inputs, outputs):
        predictions = _averaged(predict, inputs, kind, predictions)
    elif kind == "probabilities" and (margin := adapter.exact_logits()):
        exact = task.shaped(ask(margin, inputs).astype(np.float64).reshape(len(inputs), -1))
        if exact.shape == predictions.outputs.shape and _agree(task, exact, predictions.outputs):
            predictions = predictions._replace(outputs=exact)
    predictions = predictions._replace(seconds=time.perf_counter() - start)
    if predictions.classes or not task.has_classes or not (classes := adapter.classes()):
        return predictions
    if len(classes) not in (1, width := predictions.outputs.shape[1]):
        raise InputError(
            f"The model has {len(classes)} classes but {width} outputs. Give one column per class."
        )
    return predictions._replace(classes=classes)


def read_outputs(
    outputs: np.ndarray,
    task: Task,
    kind: OutputKind,
    labels: Any,
    names: Sequence[str] | None = None,
) -> Predictions:
    """A model's answers, fresh or saved."""
    if names is None and labels is not None and task.has_classes:
        names = label_column(labels)[1]
    predictions = task.read(outputs, kind, names)
    return predictions._replace(are_coarse=task.is_coarse(outputs[:_ROWS_COMPARED], kind))


def _averaged(
    predict: Predict, inputs: Inputs, kind: OutputKind, first: Predictions
) -> Predictions:
    """An attacker would ask again and again too, each time in other batches."""
    total, rng = np.zeros_like(first.outputs), np.random.default_rng(0)
    with progress.task("Averaging the model's answers, as they vary", REPEATS) as advance:
        for _ in range(REPEATS):
            rows = rng.permutation(len(inputs))
            total[rows] += first.task.read(ask(predict, inputs, rows), kind, first.classes).outputs
            advance(1)
    return first._replace(outputs=total / REPEATS, vary=True)


def _agree(task: Task, *outputs: Floats) -> bool:
    unread = np.zeros(len(outputs[0]), np.int64)
    first, second = (special.softmax(task.choices(each, unread)[0], axis=1) for each in outputs)
    return np.allclose(first, second, atol=1e-3)
