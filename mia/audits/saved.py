"""A model's answers from the columns that they were saved in."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mia.adapters.precision import at_common_precision
from mia.adapters.predictions import read_outputs
from mia.arrays import Floats, Mask
from mia.data.io import columns
from mia.tasks.base import OutputKind, Predictions, Task
from mia.tasks.choosing import task_of
from mia.tasks.labels import class_name, columns_of, label_column


def take_predictions(
    frame: pd.DataFrame,
    names: list[str],
    kind: OutputKind,
    task: Task | None,
    decimal: columns.DecimalMark,
    labels: Any,
    is_member: Mask,
    matrices: Sequence[str],  # names that may stand for all columns of a matrix
) -> Predictions:
    """The columns leave the frame, as their text takes three times the memory."""
    values = np.empty((len(frame), len(names)))
    for position, name in enumerate(names):
        values[:, position] = columns.outputs_of(frame.pop(name), decimal)
    pa.default_memory_pool().release_unused()
    outputs = at_common_precision(values, is_member)
    task = task or task_of(None, labels, outputs, kind)
    if not task.has_classes:
        return read_outputs(outputs[:, _in_order_of(labels, names)], task, kind, labels)
    predictions = read_outputs(outputs, task, kind, labels)
    # The number of a matrix's only column, as in 0 or p_0, does not mean the class 0.
    if predictions.classes or (
        len(names) == 1 and names[0] in ["0", *(f"{m}_0" for m in matrices)]
    ):
        return predictions
    logits, classes = _named_by_columns(predictions.outputs, names, labels)
    return predictions._replace(outputs=logits, classes=classes)


def _in_order_of(labels: Any, headers: list[str]) -> list[int]:
    """By their names, where those match as `p_cat` does `y_cat` or `cat`. Otherwise as they are."""
    wanted = [str(name).casefold() for name in labels] if isinstance(labels, pd.DataFrame) else []
    own, wanted = _distinctive([header.casefold() for header in headers]), _distinctive(wanted)
    return list(map(own.index, wanted)) if sorted(own) == sorted(wanted) else list(range(len(own)))


def _distinctive(names: list[str]) -> list[str]:
    """Without the start and the end that all share."""
    for _ in range(2):
        shared = os.path.commonprefix(names)  # noqa: RUF071
        names = [name.removeprefix(shared)[::-1] for name in names]
    return names


def _named_by_columns(
    logits: np.ndarray, headers: list[str], labels: Any
) -> tuple[Floats, list[str] | None]:
    """The classes, where the columns' names end in them, as in `p_cat` or `P(cat)`."""
    shared = os.path.commonprefix(headers)  # noqa: RUF071
    prefix = re.sub(r"[^\W_]*$", "", shared).removesuffix("-")
    ends = [class_name(header.removeprefix(prefix).rstrip(")]")) for header in headers]
    numbers = [re.fullmatch(r"(\D*)(\d+)(\D*)", end) for end in ends]
    names = [] if labels is None or np.ndim(labels) > 1 else label_column(labels)[1]
    is_series = len({number and (number[1], number[3]) for number in numbers}) == 1
    if is_series and len(headers) > 1 and not any(at is not None for at in columns_of(names, ends)):
        ends = [str(int(number[2])) for number in numbers if number] or ends  # as in p0, p1, p10
    if len(headers) == 1:
        matched = [name for name, at in zip(names, columns_of(names, ends), strict=True) if at == 0]
        if matched and len(names) == 2:
            return logits, [name for name in names if name not in matched] + matched
        return logits, None
    numbered = all(end.isdecimal() for end in ends)
    for classes in (headers, ends, [end.removeprefix("-") for end in ends]):
        found = [at is not None for at in columns_of(names, classes)]
        if names and (all(found) or (any(found) and not numbered)):
            return logits, list(classes)
    if numbered:
        return logits[:, np.argsort([int(end) for end in ends])], None
    return logits, None if names or labels is not None else ends
