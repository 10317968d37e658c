"""Match a user's labels with the columns of their model's outputs."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mia.arrays import Ints
from mia.errors import InputError
from mia.tasks.columns import is_indicator


def label_column(labels: Any) -> tuple[Ints, list[str]]:
    """Codes into the sorted distinct labels. One-hot rows count as their column's number."""
    labels = labels.toarray() if sparse.issparse(labels) else labels
    values = labels if isinstance(labels, pd.Series) else np.asarray(labels)
    if values.ndim == 2 and values.shape[1] > 1:
        if not (is_indicator(values) and (values.sum(axis=1) == 1).all()):
            raise InputError(
                "The labels have several columns but are not one-hot, as a classifier with one "
                "class per record needs. Name the task: multilabel or regression."
            )
        values = values.argmax(axis=1)
    codes, distinct = pd.factorize(
        pd.Series(values if values.ndim == 1 else values.ravel()), sort=True
    )
    if (codes < 0).any():
        raise InputError(
            f"The label is missing for {(codes < 0).sum():,} records. Fill it in, or remove them."
        )
    merged, names = pd.factorize(np.array(list(map(class_name, distinct)), object))
    codes, names = merged[codes], list(names)
    if distinct.dtype.kind == "f" and (distinct % 1 != 0).any() and len(names) > len(codes) ** 0.5:
        raise InputError(
            "The labels are continuous, but the outputs are a classifier's. For a regression, give "
            "one output for each column of labels."
        )
    return codes, names


def class_name(value: Any) -> str:
    """1, 1.0, '1' and True are one class, as are the Unicode forms of one word."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    with suppress(ValueError, OverflowError):
        if float(text) == int(float(text)) and text[:2] not in [f"0{digit}" for digit in range(10)]:
            return str(int(float(text)))
    return text


def columns_of(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """Where each name is among the classes, in any letter case if it is not there as it is."""
    exact = {name: column for column, name in enumerate(classes)}
    folded = {name.casefold().rstrip("."): column for name, column in exact.items()}
    return [exact.get(name, folded.get(name.casefold().rstrip("."))) for name in names]


def assumed_classes(names: Sequence[str], n_columns: int) -> list[str]:
    """For outputs without names: labels that are column numbers, or else all of them in order."""
    numbers = list(map(str, range(n_columns)))
    if set(names) <= set(numbers):
        return numbers
    if len(names) != n_columns:
        raise InputError(
            f"The labels have {len(names):,} distinct values, such as '{names[-1]}', and the "
            f"model's outputs stand for {n_columns:,} classes. Give one column per class, and "
            "name the classes in their order, or name the task: regression."
        )
    return list(names)
