"""Write changes to a table's features back into the table, in its own types and spellings.

Features are rounded numbers and tidied categories. A changed cell whose value some record has gets
that record's own cell, so a category, a date or a long code reaches the model as in training.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Ints
from mia.data.modalities.encoding import TableFeatures, is_categorical
from mia.errors import InputError

CANNOT_ALTER = (
    "The attack altered records in a way that the model cannot be asked about. In an audit, only "
    "images, texts, and tables of up to 1,024 columns without free text can be altered."
)


@dataclass(frozen=True, eq=False)
class Altering:
    table: TableFeatures  # as the user gave it
    features: TableFeatures  # of all its rows
    _examples: dict[Any, pd.Series] = field(default_factory=dict)

    def rows(self, rows: Ints, before: TableFeatures, after: TableFeatures) -> TableFeatures:
        if isinstance(self.features, np.ndarray):
            if not isinstance(after, np.ndarray) or after.shape[1:] != self.features.shape[1:]:
                raise InputError(CANNOT_ALTER)
            return self._numbers(rows, np.asarray(before), after)
        frame = self._frame(rows, pd.DataFrame(before), pd.DataFrame(after))
        return frame if isinstance(self.table, pd.DataFrame) else frame.to_numpy()

    def _numbers(self, rows: Ints, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        own, new = self.table[rows], after.astype(np.result_type(self.table, np.float32))
        for column in self._inexact:
            known = np.flatnonzero((found := self._rows_with(column, after[:, column])) >= 0)
            new[known, column] = self.table[found[known], column]
        np.copyto(new, own, where=before == after)
        is_whole = own.dtype.kind != "f" and np.isfinite(new).all()
        return whole if is_whole and np.array_equal(whole := new.astype(own.dtype), new) else new

    @cached_property
    def _inexact(self) -> Ints:
        return np.flatnonzero(((self.table != self.features) & ~np.isnan(self.features)).any(0))

    def _frame(self, rows: Ints, before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
        table = pd.DataFrame(self.table)
        names, frame = {str(name): name for name in table}, table.iloc[rows].copy()
        for name, new in after.items():
            if new.equals(before[name]):
                continue
            if name not in names:
                raise InputError(CANNOT_ALTER)
            is_same = np.asarray(before[name].array == new.array)
            sources = np.where(is_same, rows, self._rows_with(name, new))
            column = table[names[name]]
            if (sources >= 0).all():
                frame[names[name]] = column.array.take(sources)
            elif not is_categorical(new) and pd.api.types.is_numeric_dtype(column):
                own = column.to_numpy(np.float64, na_value=np.nan)[sources]
                kind = column.dtype if column.dtype == np.float32 else np.float64
                frame[names[name]] = np.where(sources >= 0, own, new).astype(kind)
            else:
                raise InputError(
                    f"The column '{name}' can take only values that it has in the data."
                )
        return frame

    def _rows_with(self, name: Any, values: Any) -> Ints:
        """-1 for a value that no row has."""
        if name not in self._examples:
            self._examples[name] = _comparable(pd.DataFrame(self.features)[name]).drop_duplicates()
        examples = self._examples[name]
        places = pd.Index(examples).get_indexer(_comparable(pd.Series(values)))
        return np.where(places >= 0, examples.index.to_numpy()[places], -1)


def _comparable(column: pd.Series) -> pd.Series:
    return column if is_categorical(column) else column.astype(np.float32)
