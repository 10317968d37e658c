"""A table's columns as the inputs of an ONNX graph."""

import math
from typing import Any

import numpy as np
import pandas as pd

from mia.adapters.onnx.graph import Graph
from mia.data.text import STRING
from mia.errors import InputError

TEXT = "tensor(string)"
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0}
# What pandas reads as missing, and so the model's owner most likely did.
_MISSING = ("", "nan", "None", "<NA>", "NA", "N/A", "n/a", "NaN", "null", "NULL", "#N/A")


def width_of(given: Any) -> int | None:
    """How many columns an input takes, if that is fixed."""
    sizes = given.shape[1:]
    return math.prod(sizes) if given.shape and all(isinstance(s, int) for s in sizes) else None


def feed_of(frame: pd.DataFrame, inputs: list[Any], graph: Graph) -> dict[str, np.ndarray]:
    open_width = frame.shape[1] if len(inputs) == 1 else 1
    widths = [width_of(each) or open_width for each in inputs]
    if sum(widths) != frame.shape[1]:
        raise InputError(
            f"The model takes {sum(widths):,} values per record, and the table has "
            f"{frame.shape[1]:,} feature columns. Name the model's own with --features."
        )
    feed = {}
    for each, width, end in zip(inputs, widths, np.cumsum(widths), strict=True):
        part = frame.iloc[:, end - width : end]
        if each.type == TEXT:
            values = _texts(part, list(graph.words_after(each.name)))
        else:
            values = _numbers(part, each)
        sizes = [size if isinstance(size, int) else -1 for size in each.shape[1:]]
        feed[each.name] = values.reshape(len(frame), *sizes) if each.shape else values
    return feed


def _texts(part: pd.DataFrame, vocabularies: list[list[str]]) -> np.ndarray:
    """Converters keep `str(category)`, so a model may know a missing value as 'nan' or 'None'."""
    known = {word for words in vocabularies for word in words}
    missing = next((word for words in vocabularies for word in _MISSING if word in words), None)

    def text(cell: Any) -> str:
        if pd.isna(cell):
            return missing or ""
        if (
            isinstance(cell, float | np.floating)
            and float(cell).is_integer()
            and str(cell) not in known
        ):
            return str(int(cell))  # an integer column turns into floats where values are missing
        if missing is not None and str(cell) in _MISSING and str(cell) not in known:
            return missing
        return str(cell)

    return np.frompyfunc(text, 1, 1)(part.astype(object).to_numpy())


def _numbers(part: pd.DataFrame, given: Any) -> np.ndarray:
    dtype = np.dtype(_DTYPES.get(given.type) or given.type.removeprefix("tensor(").rstrip(")"))
    values = np.empty(part.shape, dtype)
    for at, (name, column) in enumerate(part.items()):
        numbers = column
        if not pd.api.types.is_numeric_dtype(column):
            text = column.astype(STRING).str.strip().str.lower().astype(object)
            numbers = pd.to_numeric(text.map(lambda word: _TRUTHS.get(word, word)), errors="coerce")
        exact = numbers.to_numpy(np.float64, na_value=np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            values[:, at] = exact if numbers.hasnans else numbers.to_numpy()
        if dtype.kind == "f":
            wrong = column.notna().to_numpy() & ~np.isinf(exact) & ~np.isfinite(values[:, at])
        else:
            wrong = values[:, at] != exact
        if wrong.any():
            raise InputError(
                f"'{column.iloc[wrong.argmax()]}' in column '{name}' does not fit the model's "
                f"input '{given.name}', which takes {dtype} values. Give the columns as the "
                "model took them in training."
            )
    return values
