"""What a user says of each record, beside what the model takes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mia.adapters.inputs import Inputs
from mia.data.groups import groups_of
from mia.data.io.columns import find_columns
from mia.errors import InputError

Groups = Sequence[str] | Mapping[str, tuple[Any, Any]]

_PAIR = "(values for members, values for non-members)"


class Naming(NamedTuple):
    groups: Groups | None = None
    ids: tuple[Any, Any] | None = None
    person: str | tuple[Any, Any] | None = None

    def of(
        self, inputs: Inputs, sizes: list[int]
    ) -> tuple[pd.Series | None, pd.DataFrame | None, pd.Series | None]:
        """The ids, groups and persons of both sides together."""

        def column(name: str, pair: Any) -> pd.Series:
            if len(pair) != 2 or [len(part) for part in pair] != sizes:
                raise InputError(f"{name} must be a pair, of {sizes[0]:,} and {sizes[1]:,} values.")
            return pd.concat([pd.Series(_values(part)) for part in pair], ignore_index=True)

        frame, groups = pd.DataFrame(), self.groups
        if isinstance(groups, Mapping):
            frame = pd.DataFrame(
                {name: column(f"groups['{name}']", pair) for name, pair in groups.items()}
            )
        elif groups:
            named = [groups] if isinstance(groups, str) else groups
            frame = _columns(inputs, named, f"groups={{name: {_PAIR}}}")
        persons = None
        if (name := self.person_column(inputs)) is not None:
            persons = inputs.values[name].reset_index(drop=True)
        elif self.person is not None:
            persons = column("person", self.person)
        ids = persons if self.ids is None else column("ids", self.ids)
        return ids, None if frame.empty else groups_of(frame), persons

    def of_others(self, rows: Any) -> "Naming":
        """For all members, and these of the non-members."""

        def some(given: Any) -> Any:
            return (
                (given[0], np.asarray(given[1])[rows]) if isinstance(given, tuple | list) else given
            )

        groups = self.groups
        if isinstance(groups, Mapping):
            groups = {name: some(pair) for name, pair in groups.items()}
        return Naming(groups, some(self.ids), some(self.person))

    def person_column(self, inputs: Inputs) -> Any:
        if not isinstance(self.person, str | int):
            return None
        return _columns(inputs, [str(self.person)], f"person={_PAIR}").columns[0]


def _values(given: Any) -> Any:
    """A key of several parts, such as (site, number), is one value."""
    values = np.asarray(given)
    return list(map(str, values.tolist())) if values.ndim > 1 else values


def _columns(inputs: Inputs, names: Sequence[str], instead: str) -> pd.DataFrame:
    if not isinstance(inputs.values, pd.DataFrame):
        raise InputError(f"Only a DataFrame has columns to name. Give {instead}.")
    return inputs.values[find_columns(inputs.values, names, "The table")].reset_index(drop=True)
