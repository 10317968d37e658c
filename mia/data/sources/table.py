"""A user's own table as a dataset."""

from pathlib import Path
from typing import Any

import pandas as pd

from mia.data.io import columns
from mia.data.io.table_file import TableFile
from mia.data.records import Records
from mia.errors import InputError
from mia.runtime import progress
from mia.settings import Several, settings
from mia.tasks.base import Task
from mia.tasks.choosing import could_be_classes, task_named
from mia.tasks.classification import Classification
from mia.tasks.columns import is_indicator
from mia.tasks.multilabel import MultiLabel
from mia.tasks.regression import Regression

_FEW_CLASSES = 10


@settings
class Table(TableFile):
    label: Several[str] | None = None  # names or patterns; None: the last column
    task: str = "auto"  # or classification, regression, multilabel
    drop: Several[str] = ()
    categorical: Several[str] = ()  # read as categories even if they look like numbers

    def load(self, data_dir: Path) -> Records:
        frame = self.read()
        all_numbers = pd.to_numeric(frame.columns, errors="coerce").notna().all()
        if self.label is None and all_numbers and not self.is_typed:
            raise InputError(f"{self.path} has no header. Add a row that names the columns.")
        label = columns.select_columns(frame, self.label or [frame.columns[-1]], self.path)
        dropped, categorical = (
            columns.find_columns(frame, names, self.path) for names in (self.drop, self.categorical)
        )
        if both := [name for name in label if name in dropped]:
            raise InputError(f"'{both[0]}' is the label. Take it out of dataset.drop.")
        frame = frame.drop(columns=dropped)

        decimal = self.decimal_mark(frame.drop(columns=categorical))
        labels, task = self._labels(frame[label], decimal)
        frame = frame.drop(columns=label)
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
        return Records.from_labels(features, labels, task)

    def _labels(self, cells: pd.DataFrame, decimal: columns.DecimalMark) -> tuple[Any, Task]:
        task = self._likely_task(cells, decimal) if self.task == "auto" else task_named(self.task)
        if not task.has_classes:
            return columns.numeric_labels(cells, decimal), task
        if cells.shape[1] > 1:
            raise InputError(f"dataset.task={self.task} takes one column as dataset.label.")
        return columns.labels_of(cells.iloc[:, 0], decimal), task

    def _likely_task(self, cells: pd.DataFrame, decimal: columns.DecimalMark) -> Task:
        if cells.shape[1] > 1:
            values = columns.numeric_labels(cells, decimal).to_numpy()
            return MultiLabel() if is_indicator(values) else Regression()
        labels = columns.tidy_labels(cells.iloc[:, 0], decimal)
        if pd.api.types.is_any_real_numeric_dtype(labels):
            if not could_be_classes(count := labels.nunique(), len(labels)):
                return Regression()
            if count > _FEW_CLASSES:
                progress.say(
                    f"The {count:,} distinct numbers in '{labels.name}' are taken for classes. If "
                    "they are amounts, set dataset.task=regression."
                )
        return Classification()
