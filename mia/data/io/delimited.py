"""Find the table in a delimited text file, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mia.data.text import frame_of
from mia.errors import InputError

_SEPARATORS = ",;\t|"
_LINES_SAMPLED, _TITLE_LINES = 200, 5
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf|nan", re.IGNORECASE)


class _Layout(NamedTuple):
    agreeing_rows: int  # first, so that the separator that explains the most rows is the largest
    width: int
    separator: str
    header: list[str]
    header_end: int  # lines up to and including the header


def read_cells(
    path: Path,
    encoding: str,
    origin: Path | None = None,
    trim: bool = True,
    may_lack_header: bool = False,
    texts: Sequence[str] = (),
) -> pd.DataFrame:
    """The cells under the header as text, without empty rows and unnamed filler columns.

    Errors name `origin`, if the text was converted from that file. `texts` are the names that
    a lone column of text may have.
    """
    try:
        if not (layout := _find_layout(path, encoding, texts)):
            raise InputError(
                f"{origin or path} holds no table. It needs a header and rows below it, with "
                "columns separated by commas, semicolons, tabs, bars or spaces."
            )
        if may_lack_header and _is_data(layout.header):
            names = list(map(str, range(layout.width)))
            layout = layout._replace(header=names, header_end=layout.header_end - 1)
        cells = _read_rows(path, encoding, layout)
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text. Save it as 'CSV UTF-8', or name its encoding, as in "
            "dataset.encoding=cp1252 or dataset.encoding=utf-16."
        ) from error
    filled = pd.Series(False, cells.index)
    for position, name in enumerate(layout.header):  # one at a time, to hold one copy of the text
        trimmed = cells[position].str.strip()
        filled |= trimmed != ""
        if trim or not name:
            cells[position] = trimmed
    if not filled.all():
        cells = cells[filled].reset_index(drop=True)
    for position, name in enumerate(layout.header):
        is_row_index = position == 0 and not name and cells[0].is_unique
        if not name and not is_row_index and (cells[position] != "").any():
            raise InputError(
                f"Column {position + 1} of {origin or path} has values but no name. Name it."
            )
    named = {position: name for position, name in enumerate(layout.header) if name}
    return cells[list(named)].set_axis(list(named.values()), axis=1)


def _find_layout(path: Path, encoding: str, texts: Sequence[str]) -> _Layout | None:
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as text:
        lines = list(islice(text, _LINES_SAMPLED))
    names = {name.casefold() for name in texts}
    for end, line in enumerate(lines[:_TITLE_LINES], 1):  # its texts may hold any separator
        if (name := line.strip().strip('"').strip()).casefold() in names:
            return _Layout(len(lines), 1, "\x1f", [name], end)
    layouts = [layout for mark in _SEPARATORS if (layout := _layout_with(mark, lines))]
    # Text has spaces in it, so they separate only where nothing else does.
    return max(layouts, default=None) or _one_column(lines) or _layout_with(" ", lines)


def _one_column(lines: list[str]) -> _Layout | None:
    cells = [(line.strip().strip('"'), end) for end, line in enumerate(lines, 1) if line.strip()]
    if len(cells) < 2 or not all(_NUMBER.fullmatch(cell) for cell, _ in cells[1:]):
        return None
    return _Layout(len(cells), 1, "|", [cells[0][0]], cells[0][1])


def _is_data(row: list[str]) -> bool:
    """All numbers, and not the rising whole ones that name columns or classes."""
    if not all(map(_NUMBER.fullmatch, row)):
        return False
    whole = [int(cell) for cell in row if cell.isdecimal()]
    return len(whole) < len(row) or whole != sorted(set(whole))


def _layout_with(separator: str, lines: list[str]) -> _Layout | None:
    reader = csv.reader(lines, delimiter=separator)
    try:
        rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    except csv.Error:
        return None
    rows = [(row, end) for row, end in rows if any(row)]
    widths = Counter(len(row) for row, _ in rows if len(row) > 1)
    if not widths:
        return None
    width, agreeing = widths.most_common(1)[0]
    if len(rows) > 2 and _names_rows(lines, rows, width):
        return _Layout(agreeing, width, separator, ["", *rows[0][0]], rows[0][1])
    rows = [(row, end) for row, end in rows if len(row) == width]
    # A title fills fewer cells than the header, which names all columns but perhaps an index.
    fullest = max(sum(map(bool, row)) for row, _ in rows)
    for row, end in rows[:-1]:
        if sum(map(bool, row)) >= max(fullest - (not row[0]), 2):
            header = [row[0].removeprefix("# "), *row[1:]]  # as NumPy writes it
            return _Layout(agreeing, width, separator, header, end)
    return None


def _names_rows(lines: list[str], rows: list[tuple[list[str], int]], width: int) -> bool:
    """As R's write.table has it: each row starts with its name, which the header leaves out."""
    (header, _), (first, end), *_ = rows
    is_named = first[0].isdecimal() or lines[end - 1].startswith('"')
    has_numbers = any(map(_NUMBER.fullmatch, first[1:]))
    return len(header) + 1 == len(first) == width and is_named and has_numbers


def _read_rows(path: Path, encoding: str, layout: _Layout) -> pd.DataFrame:
    ragged = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(layout.separator, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(position) for position in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            path,
            # Row numbers in errors need a single thread.
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=layout.header_end,
                encoding=encoding,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise InputError(
            f"Row {ragged[0].number} of {path} has {ragged[0].actual_columns} cells and the header "
            f"has {layout.width}. Complete or remove that row, and quote text that contains "
            f"{layout.separator!r}."
        ) from error
    return frame_of(table).set_axis(range(layout.width), axis=1)
