"""A user's own CSV or Parquet file."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa

from mia.data import columns
from mia.data.delimited import read_cells
from mia.data.records import Records
from mia.errors import InputError
from mia.settings import Several, UserPath, settings

_PARQUET_SUFFIXES = (".parquet", ".pq")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xls", ".ods")
_MARKS: dict[str, columns.DecimalMark] = {"point": ".", "comma": ","}


@settings
class Table:
    path: UserPath
    label: str | None = None  # None: the last column
    drop: Several[str] = ()
    categorical: Several[str] = ()  # read as categories even if they look like numbers
    decimal: Literal["auto", "point", "comma"] = "auto"
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(
                f"dataset.encoding={self.encoding} is unknown. Try utf-8, cp1252 or utf-16."
            ) from None

    def load(self, data_dir: Path) -> Records:
        frame = self._read()
        [label] = [frame.columns[-1]] if self.label is None else self._find(frame, [self.label])
        dropped = self._find(frame, self.drop)
        if label in dropped:
            raise InputError(f"'{label}' is the label. Take it out of dataset.drop.")
        categorical = self._find(frame, self.categorical)
        frame = frame.drop(columns=dropped)
        decimal = self._decimal_mark(frame.drop(columns=categorical))
        labels = columns.labels_of(frame.pop(label), decimal)
        features = pd.DataFrame(
            {
                name: self._typed(column, decimal, name in categorical)
                for name, column in frame.items()
            }
        )
        if not any(column.nunique(dropna=False) > 1 for _, column in features.items()):
            raise InputError(f"No column of {self.path} but the label varies. Add a feature.")
        return Records.from_labels(features, labels)

    @property
    def _is_parquet(self) -> bool:
        return self.path.suffix.lower() in _PARQUET_SUFFIXES

    def _read(self) -> pd.DataFrame:
        if not self.path.exists():
            raise InputError(f"There is no file {self.path.absolute()}. Check dataset.path.")
        if self.path.suffix.lower() in _SPREADSHEET_SUFFIXES:
            raise InputError(f"{self.path} is a workbook. Save its sheet as CSV.")
        try:
            if self._is_parquet:
                frame = pd.read_parquet(self.path).reset_index(drop=True)
            else:
                frame = read_cells(self.path, self.encoding)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {self.path} as a table: {error}") from error
        if frame.empty:
            raise InputError(f"{self.path} has no rows.")
        frame.columns = names = frame.columns.map(str)
        if names.has_duplicates:
            raise InputError(
                f"The header of {self.path} has '{names[names.duplicated()][0]}' twice. The table "
                "must start with a row that gives each column a name of its own."
            )
        all_numbers = pd.to_numeric(names, errors="coerce").notna().all()
        if self.label is None and all_numbers and not self._is_parquet:
            raise InputError(f"{self.path} has no header. Add a row that names the columns.")
        return frame

    def _find(self, frame: pd.DataFrame, wanted: Sequence[str]) -> list[str]:
        """The columns with these names, in any letter case unless that is ambiguous."""
        found = []
        for name in wanted:
            alike = [column for column in frame if column.casefold() == name.strip().casefold()]
            if name not in alike and len(alike) != 1:
                shown = ", ".join(frame.columns[:30]) + (", ..." if frame.shape[1] > 30 else "")
                raise InputError(f"{self.path} has no column '{name}'. Its header reads: {shown}.")
            found.append(name if name in alike else alike[0])
        return found

    def _decimal_mark(self, frame: pd.DataFrame) -> columns.DecimalMark:
        if self._is_parquet:
            return "."
        return columns.decimal_mark(frame) if self.decimal == "auto" else _MARKS[self.decimal]

    def _typed(
        self, column: pd.Series, decimal: columns.DecimalMark, categorical: bool
    ) -> pd.Series:
        if categorical:
            return columns.as_categories(column)
        return (
            columns.from_typed(column) if self._is_parquet else columns.from_text(column, decimal)
        )
