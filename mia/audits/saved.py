"""A model's answers from the columns that they were saved in."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import special

from mia.data import columns
from mia.data.labels import class_name, columns_of, label_column
from mia.data.records import Records
from mia.models.foreign import Answers
from mia.models.outputs import Kind, as_logits

_ROWS_COMPARED, _CLASSES_COMPARED = 2000, 20
_SAME_ORDER = 0.995  # Spearman's correlation; a rounded copy still reaches it


def take_answers(
    frame: pd.DataFrame, names: list[str], kind: Kind, decimal: columns.DecimalMark, labels: Any
) -> Answers:
    """The columns leave the frame, as their text takes three times the memory."""
    values = np.empty((len(frame), len(names)))
    for position, name in enumerate(names):
        values[:, position] = columns.outputs_of(frame.pop(name), decimal)
    pa.default_memory_pool().release_unused()
    return _named_by_columns(as_logits(values, kind), names, labels)


def copies_of_outputs(records: Records, logits: np.ndarray) -> list[str]:
    """Features that are an output in another form, such as the other class's probability or a loss.

    The surrogate would predict the outputs from them exactly, and so find nothing.
    """
    step = max(len(records) // _ROWS_COMPARED, 1)
    sample, probabilities = (
        records.take(slice(None, None, step)),
        special.softmax(logits[::step], 1),
    )
    own = probabilities[np.arange(len(sample)), sample.labels]
    outputs = np.c_[
        own, probabilities.max(1), probabilities.argmax(1), probabilities[:, :_CLASSES_COMPARED]
    ]
    ranks = pd.DataFrame(sample.features).select_dtypes("number").rank()
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant column correlates with none
        alike = [
            ranks.corrwith(pd.Series(output).rank()).abs() > _SAME_ORDER for output in outputs.T
        ]
    return [name for name in ranks if any(each[name] for each in alike)]


def _named_by_columns(logits: np.ndarray, headers: list[str], labels: Any) -> Answers:
    """The classes, where the columns' names end in them, as in `p_cat` or `P(cat)`."""
    shared = os.path.commonprefix(headers)  # noqa: RUF071
    prefix = re.sub(r"[^\W_]*$", "", shared).removesuffix("-")
    ends = [class_name(header.removeprefix(prefix).rstrip(")]")) for header in headers]
    names = [] if labels is None or np.ndim(labels) > 1 else label_column(labels)[1]
    if len(headers) == 1:
        matched = [name for name, at in zip(names, columns_of(names, ends), strict=True) if at == 0]
        if matched and len(names) == 2:
            return Answers(logits, [name for name in names if name not in matched] + matched)
        return Answers(logits, None)
    numbered = all(end.isdecimal() for end in ends)
    for classes in (headers, ends, [end.removeprefix("-") for end in ends]):
        found = [at is not None for at in columns_of(names, classes)]
        if names and (all(found) or (any(found) and not numbered)):
            return Answers(logits, list(classes))
    if numbered:
        return Answers(logits[:, np.argsort([int(end) for end in ends])], None)
    return Answers(logits, None if names or labels is not None else ends)
