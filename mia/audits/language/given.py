"""A language model's subject from the objects that a Python program holds."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia.adapters.hugging_face import generates
from mia.adapters.inputs import Inputs, comes_from
from mia.arrays import Ints
from mia.audits.given import OnText
from mia.audits.language.subject import LanguageSubject, Reader
from mia.audits.naming import Naming
from mia.data.io import saved_tokens
from mia.data.io.table_file import TableFile
from mia.data.text import STRING
from mia.data.text_records import TextColumns
from mia.errors import InputError
from mia.tasks.base import Task
from mia.tasks.choosing import task_named


def asks_for_tokens(model: Any, records: Any, task: str | Task | None) -> bool:
    if task is not None and not task_named(task).has_tokens:
        return False
    if model is None:
        return task is not None or _has_saved_tokens(records)
    return generates(model)


def language_subject(
    model: Any,
    sides: dict[str, Any],
    on_text: OnText,
    naming: Naming,
    train: Callable[..., Any] | None = None,
) -> LanguageSubject:
    tables = {name: table_of(given, name) for name, given in sides.items()}
    whole, sizes = pd.concat(tables.values(), ignore_index=True), [*map(len, tables.values())]
    ids, groups, person = naming.of(Inputs(whole), sizes)

    def retrain(rows: Ints) -> Any:
        assert train
        return train(as_given(whole.iloc[rows].reset_index(drop=True), next(iter(sides.values()))))

    return Reader(model=model, companions=on_text.companions, wording=on_text.wording).subject(
        tables,
        np.repeat([True, False], sizes),
        ids=None if ids is None else ids.astype(STRING),
        groups=groups,
        person=person,
        retrain=train and retrain,
    )


def as_given(table: pd.DataFrame, given: Any) -> Any:
    """As the members were, or else as a list."""
    if comes_from(given, "datasets"):
        import datasets

        return datasets.Dataset.from_list(table.to_dict("records"))
    if isinstance(given, pd.DataFrame):
        return table
    if isinstance(given, Mapping) or _is_two_columns(given):
        columns = table.to_dict("list")
        return columns if isinstance(given, Mapping) else tuple(columns.values())
    has_fields = isinstance(given, str | Path) or isinstance(next(iter(given), None), Mapping)
    return table.to_dict("records") if has_fields else table.iloc[:, 0].tolist()


def _is_two_columns(given: Any) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], str | Mapping)


def table_of(given: Any, name: str) -> pd.DataFrame:
    """Records that have no named fields go in the column "text"."""
    if isinstance(given, str | Path):
        return TextColumns().table(TableFile(path=Path(given)))
    if comes_from(given, "datasets"):
        if isinstance(given, Mapping):
            raise InputError(f"{name} has the splits {', '.join(given)}. Give one of them.")
        given = list(given.with_format(None))
    elif comes_from(given, "polars"):
        given = given.to_pandas()
    elif _is_two_columns(given):
        given = {"prompt": list(given[0]), "completion": list(given[1])}
    if isinstance(given, Mapping):
        if len(set(map(len, given.values()))) > 1:
            raise InputError(f"The columns of {name} differ in length. Give one value a record.")
        given = pd.DataFrame({key: list(values) for key, values in given.items()})
    if not isinstance(given, pd.DataFrame):
        rows = (each.model_dump() if hasattr(each, "model_dump") else each for each in given)
        index = given.index if isinstance(given, pd.Series) else None
        given = pd.DataFrame(
            [dict(e) if isinstance(e, Mapping) else {"text": e} for e in rows], index, dtype=object
        )
    if given.empty:
        raise InputError(f"{name} is empty. Give some records.")
    return given


def _has_saved_tokens(given: Any) -> bool:
    """Whether the records are an API's answers."""
    if isinstance(given, str | Path):
        return True
    first = given[0] if isinstance(given, list) and given else given
    first = first.model_dump() if hasattr(first, "model_dump") else first
    names = first if isinstance(first, Mapping | pd.DataFrame) else getattr(first, "features", ())
    return any(name in names for name in saved_tokens.COLUMN_NAMES)
