"""Named groups of records, such as each sex and each race, and the rows of each person."""

import dataclasses
from collections.abc import Sequence

import pandas as pd

from mia.arrays import Ints
from mia.data.io.columns import find_columns, tidy_text
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.data.text import STRING
from mia.errors import InputError

MAX_VALUES = 60  # per column


def groups_of(columns: pd.DataFrame) -> pd.DataFrame:
    """Each column as categories, of which every one is a group. Missing values form one too."""
    groups = {}
    for name, column in columns.items():
        if (count := column.nunique()) > MAX_VALUES:
            raise InputError(
                f"The group column '{name}' has {count:,} distinct values, and the limit is "
                f"{MAX_VALUES}. Choose another column, or put its values into bands."
            )
        text = tidy_text(column.astype(object).convert_dtypes())
        groups[str(name)] = text.fillna("(missing)").astype("category")
    return pd.DataFrame(groups)


def groups_in(records: Records, names: Sequence[str]) -> pd.DataFrame | None:
    """Indexed by the records' ids."""
    if not names:
        return None
    table = _table_of(records, "Groups are columns")
    return groups_of(table[find_columns(table, names, "The dataset")]).set_axis(records.ids)


def person_codes(names: pd.Series) -> Ints:
    """One number for each person. Padding does not count."""
    text = names.astype(object).convert_dtypes().map(str, "ignore").astype(STRING).str.strip()
    codes, _ = pd.factorize(text.mask(text == ""))
    if (missing := codes < 0).any():
        raise InputError(
            f"The person is missing for {missing.sum():,} of the records, first for record "
            f"{missing.argmax() + 1:,}. Fill it in, or remove those records."
        )
    return codes


def by_person(records: Records, name: str | None) -> Records:
    """The column of that name says whose each row is, and is no longer a feature."""
    if name is None:
        return records
    table = _table_of(records, "The person is a column")
    [column] = find_columns(table, [name], "The dataset")
    features = table.drop(columns=column) if records.modality.has_columns else records.features
    return dataclasses.replace(records, features=features, person=person_codes(table[column]))


def _table_of(records: Records, what: str) -> pd.DataFrame:
    if isinstance(records.features, Texts) and records.features.columns is not None:
        return records.features.columns
    if not isinstance(records.features, pd.DataFrame):
        raise InputError(f"{what} of a table, and this dataset has no named columns.")
    return records.features
