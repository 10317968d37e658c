"""One table from two files, which may have been saved by different people."""

import dataclasses

import pandas as pd

from mia.adapters.inputs import Inputs
from mia.analysis.words import listed
from mia.data.io import columns
from mia.data.io.table_file import TableFile
from mia.errors import InputError
from mia.runtime import progress


def joined(first: TableFile, second: TableFile, trim: bool) -> tuple[TableFile, pd.DataFrame, int]:
    """How to read its cells, the table with the first file's names, and that file's row count."""
    if first.is_typed != second.is_typed:
        raise InputError(f"Save {first.path} and {second.path} in the same format.")
    own, other = (file.read(trim, may_lack_header=True) for file in (first, second))
    names = {name.casefold(): name for name in own if name not in other}
    other = other.rename(columns={n: names.get(n.casefold(), n) for n in other if n not in own})
    shared = [name for name in own if name in other]
    by_position = own.columns.str.isdecimal().all() and own.shape[1] != other.shape[1]
    if not shared or by_position:
        raise InputError(
            f"{first.path} has the columns {listed(list(own))}, and {second.path} has "
            f"{listed(list(other))}. Give both the same."
        )
    if extra := [name for name in [*own, *other] if name not in shared]:
        progress.say(f"These columns are in only one of the files, and left out: {listed(extra)}")
    frames = [own[shared], other[shared]]
    if not first.is_typed and first.decimal == "auto":
        marks = list(map(columns.evident_mark, frames))
        if set(marks) == {".", ","}:
            frames[marks.index(",")] = columns.with_decimal_points(frames[marks.index(",")])
            first = dataclasses.replace(first, decimal="point")
    table = Inputs(frames[0]).joined(Inputs(frames[1]), "records").values
    return first, table.reset_index(drop=True), len(own)
