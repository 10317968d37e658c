"""Named groups of records, such as each sex and each race."""

from collections.abc import Sequence

import pandas as pd

from mia.data.columns import find_columns, tidy_text
from mia.data.records import Records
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
    if not isinstance(records.features, pd.DataFrame):
        raise InputError("Groups are columns of a table, and this dataset has no named columns.")
    found = find_columns(records.features, names, "The dataset")
    return groups_of(records.features[found]).set_axis(records.ids)
