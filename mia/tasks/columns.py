"""Labels and outputs that have one column for each thing predicted."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mia.arrays import Floats
from mia.errors import InputError

OTHER_MODELS = (
    "For a model that is no classifier or regressor, compute a score for each record and give "
    "those to mia.audit_scores or --score."
)


def label_matrix(labels: Any) -> tuple[Floats, tuple[str, ...]]:
    """Finite numbers, and the names of their columns."""
    given = labels.toarray() if sparse.issparse(labels) else labels
    try:
        frame = pd.DataFrame(given)
        values = frame.astype("float64").to_numpy()
    except (TypeError, ValueError) as error:
        raise InputError(
            "The labels must be numbers, with one column for each output of the model. Turn sets "
            "of labels into columns of 0 and 1, as scikit-learn's MultiLabelBinarizer does."
        ) from error
    if (bad := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(
            f"The label is missing or infinite for {bad.sum():,} records, first for record "
            f"{bad.argmax() + 1:,}. Fill it in, or remove them."
        )
    is_unnamed = isinstance(frame.columns, pd.RangeIndex)
    names = [f"label {name}" if is_unnamed else str(name) for name in frame]
    return np.ascontiguousarray(values), ("the label",) if names == ["label 0"] else tuple(names)


def output_matrix(outputs: Any) -> Floats:
    """One row of numbers a record, none of them missing."""
    try:
        values = np.asarray(outputs, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            "The model's outputs are not one row of numbers per record. Give probabilities or "
            "logits, with one column per class, or a regression's predictions."
        ) from error
    if values.ndim not in (1, 2):
        raise InputError(
            f"The model's outputs have the shape {values.shape}. Give one row per record. "
            f"{OTHER_MODELS}"
        )
    values = values.reshape(len(values), -1)
    if (bad := np.isnan(values).any(axis=1)).any():
        raise InputError(
            f"The model's outputs are missing or NaN for {bad.sum():,} records, first for record "
            f"{bad.argmax() + 1:,}. Mend the model or its inputs, or remove those records."
        )
    return values


def is_indicator(values: np.ndarray) -> bool:
    return bool(np.isin(values, [0, 1]).all())
