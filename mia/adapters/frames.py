"""Polars frames and Arrow tables, which reach the model as such."""

import sys
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from mia.adapters.inputs import Inputs, comes_from
from mia.arrays import Ints
from mia.data.modalities.base import Features


@dataclass(frozen=True, eq=False)
class Frame(Inputs):
    """`values` is a copy for pandas, from which the attacks' features come."""

    native: Any = None

    @classmethod
    def holds(cls, given: Any) -> bool:
        return isinstance(given, pa.Table) or (
            comes_from(given, "polars") and hasattr(given, "columns")
        )

    @classmethod
    def of(cls, given: Any) -> Inputs:
        given = given.collect() if hasattr(given, "collect") else given
        return cls(given.to_pandas(), native=given)

    def batch(self, rows: Ints) -> Any:
        return self.native.take(rows) if isinstance(self.native, pa.Table) else self.native[rows]

    def joined(self, other: Inputs, what: str) -> Inputs:
        both = super().joined(other, what)
        if not isinstance(other, Frame) or type(other.native) is not type(self.native):
            return both
        parts = [self.native, other.native.select(list(self.values.columns))]
        if isinstance(self.native, pa.Table):
            return Frame(both.values, native=pa.concat_tables(parts, promote_options="permissive"))
        return Frame(
            both.values, native=sys.modules["polars"].concat(parts, how="vertical_relaxed")
        )

    def altered(self, rows: Ints, before: Features, after: Features) -> Inputs:
        values = super().altered(rows, before, after).values
        is_kept = values.dtypes == self.values.dtypes
        if isinstance(self.native, pa.Table):
            table = pa.Table.from_pandas(values, preserve_index=False)
            fields = zip(self.native.schema, table.schema, is_kept, strict=True)
            schema = pa.schema([own if kept else new for own, new, kept in fields])
            return Frame(values, native=table.cast(schema))
        kinds = {name: kind for name, kind in self.native.schema.items() if is_kept[name]}
        return Frame(values, native=sys.modules["polars"].from_pandas(values).cast(kinds))

    def without(self, column: Any) -> Inputs:
        values = self.values.drop(columns=column)
        return Frame(values, native=self.native.select(list(values.columns)))
