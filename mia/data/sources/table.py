"""A user's own table as a dataset."""

from pathlib import Path

import pandas as pd

from mia.data.io import columns
from mia.data.io.table_file import TableFile
from mia.data.records import Records
from mia.errors import InputError
from mia.settings import Several, settings


@settings
class Table(TableFile):
    label: str | None = None  # None: the last column
    drop: Several[str] = ()
    categorical: Several[str] = ()  # read as categories even if they look like numbers

    def load(self, data_dir: Path) -> Records:
        frame = self.read()
        all_numbers = pd.to_numeric(frame.columns, errors="coerce").notna().all()
        if self.label is None and all_numbers and not self.is_typed:
            raise InputError(f"{self.path} has no header. Add a row that names the columns.")
        [label], dropped, categorical = (
            columns.find_columns(frame, names, self.path)
            for names in ([self.label or frame.columns[-1]], self.drop, self.categorical)
        )
        if label in dropped:
            raise InputError(f"'{label}' is the label. Take it out of dataset.drop.")
        frame = frame.drop(columns=dropped)
        decimal = self.decimal_mark(frame.drop(columns=categorical))
        labels = columns.labels_of(frame.pop(label), decimal)
        features = pd.DataFrame(
            {
                name: columns.as_categories(column)
                if name in categorical
                else self.typed(column, decimal)
                for name, column in frame.items()
            }
        )
        if not any(column.nunique(dropna=False) > 1 for _, column in features.items()):
            raise InputError(f"No column of {self.path} but the label varies. Add a feature.")
        return Records.from_labels(features, labels)
