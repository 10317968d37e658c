"""Which task a model has: by name, or told from the model, its labels and its outputs."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from mia.arrays import Floats
from mia.errors import InputError
from mia.runtime.discovery import named
from mia.tasks.base import OutputKind, Task
from mia.tasks.classification import Classification
from mia.tasks.columns import is_indicator, label_matrix
from mia.tasks.multilabel import MultiLabel
from mia.tasks.regression import Regression

MAX_CLASSES = 1000
_ROWS_PER_CLASS = 4  # on average, at least


def task_named(task: str | Task) -> Task:
    if isinstance(task, Task):
        return task
    kind: Any = named(Task, "mia.tasks", str(task), "task")
    return kind()


def could_be_classes(n_values: int, n_records: int) -> bool:
    return n_values <= min(MAX_CLASSES, max(n_records // _ROWS_PER_CLASS, 2))


def task_of(declared: Task | None, labels: Any, outputs: np.ndarray, kind: OutputKind) -> Task:
    """`declared` is what the model says of itself. A classifier may still be multi-label."""
    if declared is not None and not declared.has_classes:
        return declared
    classifies = declared is not None or kind != "auto"
    values = _numbers(labels)
    if values is None:
        return Classification()
    if values.shape[1] > 1:
        return _of_columns(values, classifies)
    if classifies or outputs.size != len(outputs) or outputs.dtype.kind not in "iuf":
        return Classification()
    return _of_one_column(values[:, 0], outputs.ravel())


def _numbers(labels: Any) -> Floats | None:
    """None for text, and for labels whose faults the classifier's reading will name."""
    with suppress(InputError):
        if labels is not None and not _is_text(labels):
            return label_matrix(labels)[0]
    return None


def _of_columns(values: Floats, classifies: bool) -> Task:
    sums = values.sum(axis=1)
    if is_indicator(values):
        return Classification() if (sums == 1).all() else MultiLabel()
    if classifies:
        return MultiLabel()  # which says what is wrong with these labels
    if values.min() >= 0 and np.allclose(sums, 1, atol=0.01):
        raise InputError(
            "Each record's labels add up to 1. If they are a classifier's soft labels, give each "
            "record's class instead. If the model predicts these shares, name the task: regression."
        )
    return Regression()


def _of_one_column(values: Floats, outputs: np.ndarray) -> Task:
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return Classification()
    if (distinct % 1 == 0).all() and could_be_classes(len(distinct), len(values)):
        gives_labels = np.isin(outputs, distinct).all()
        if gives_labels or (outputs.min() >= 0 and outputs.max() <= 1):  # or one probability
            return Classification()
    return Regression()


def _is_text(labels: Any) -> bool:
    """Codes such as '007' are classes, though they could be read as numbers."""
    return not sparse.issparse(labels) and isinstance(np.asarray(labels).flat[0], str)
