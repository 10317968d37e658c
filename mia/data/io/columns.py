"""Decide what a table's columns hold: numbers, dates or categories."""

import fnmatch
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from mia.data.text import STRING
from mia.errors import InputError
from mia.tasks.choosing import MAX_CLASSES, could_be_classes

DecimalMark = Literal[".", ","]


_ROWS_SAMPLED = 2000
# Those that pandas takes for missing by default.
USUAL_GAPS = (
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
    "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null",
)  # fmt: skip
_MISSING = ["", "?", "na", "n/a", "#n/a", "nan", "null"]
_MISSING_NUMBER = ["-", "--", ".", "none"]  # in a text column these may be real values
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MOSTLY = 0.8  # a column with this share of numbers is taken to be meant as numbers
_SPACES = " '\u00a0\u202f"  # group thousands under either decimal mark
_UNIT = r"^(-?)[$€£] ?|[ \xa0]?[%$€£]$"
_ACCOUNTANTS_MINUS = r"^\((.+)\)$|^(.*\d)-$"
_ISO_DATE = r"\d{4}-\d\d-\d\d([ t]\d\d:\d\d\S*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = (
    rf"((\d\d?|{_MONTH})[/. -]+(\d\d?|{_MONTH})[/., -]+(\d\d|\d{{4}})"
    r"|\d{4}[/.-]\d\d?[/.-]\d\d?)( .*)?"
)


def find_columns(frame: pd.DataFrame, wanted: Sequence[str], source: object) -> list[str]:
    """The columns with these names, in any letter case unless that is ambiguous."""
    found = []
    for name in wanted:
        alike = [each for each in frame if str(each).casefold() == str(name).strip().casefold()]
        if name not in alike and len(alike) != 1:
            shown = ", ".join(map(str, frame.columns[:30])) + (
                ", ..." if frame.shape[1] > 30 else ""
            )
            raise InputError(f"{source} has no column '{name}'. Its header reads: {shown}.")
        found.append(name if name in alike else alike[0])
    return found


def select_columns(frame: pd.DataFrame, patterns: Sequence[str], path: Path) -> list[str]:
    """By name, by pattern, as a list with commas, or by the name of a matrix in an npz file."""
    found: list[str] = []
    for pattern in patterns:
        folded = {str(name): str(name).casefold() for name in frame}
        if pattern.strip().casefold() in folded.values():
            found += find_columns(frame, [pattern], path)
        elif "," in pattern:
            found += select_columns(frame, list(filter(None, pattern.split(","))), path)
        else:
            rule = re.compile(
                f"{fnmatch.translate(pattern.casefold())}|{re.escape(pattern.casefold())}_\\d+$"
            )
            matches = [name for name, text in folded.items() if rule.match(text)]
            found += matches or find_columns(frame, [pattern], path)
    return list(dict.fromkeys(found))


def tidy_text(column: pd.Series) -> pd.Series:
    """Text without regard to case or padding, and NaN where it says that it is missing."""
    text = column.astype(STRING).str.strip().str.lower()
    return text.mask(text.isin(_MISSING))


def as_categories(column: pd.Series) -> pd.Series:
    return tidy_text(column).astype("category")


def from_typed(column: pd.Series) -> pd.Series:
    """A column whose type its file records, as float64 or categories."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("string", "categorical", "empty"):
        return as_categories(column)
    if kind in ("date", "datetime", "datetime64"):
        return _seconds(pd.to_datetime(column, utc=True))
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(column).dt.total_seconds()
    if kind not in ("boolean", "decimal", "floating", "integer", "mixed-integer-float"):
        raise InputError(
            f"Column '{column.name}' holds neither numbers, text nor dates. Add it to dataset.drop."
        )
    return _finite(column.astype("float64"))


def from_text(column: pd.Series, decimal: DecimalMark) -> pd.Series:
    """A column of text cells, as float64 if they are numbers, truth values or dates."""
    if decimal == ".":
        with suppress(pa.ArrowInvalid):  # plain numbers need none of the patterns below
            numbers = pa.array(column.mask(column == "")).cast(pa.float64())
            return _finite(pd.Series(numbers.to_numpy(zero_copy_only=False), name=column.name))
    categories = as_categories(column)
    spellings = categories.cat.categories.to_series()  # each is parsed once
    if spellings.isin(["true", "false"]).all():
        values = (spellings == "true").astype("float64")
    elif spellings.str.fullmatch(_ISO_DATE).any():
        values = _seconds(pd.to_datetime(spellings, format="ISO8601", utc=True, errors="coerce"))
    else:
        values = _numbers(spellings, decimal)
    codes = categories.cat.codes.to_numpy()
    parsed = pd.Series(np.append(values, np.nan)[codes], name=column.name)
    given = categories.notna() & ~categories.isin(_MISSING_NUMBER)
    stray = given & parsed.isna()
    if not stray.any() and (given.any() or spellings.empty):
        return _finite(parsed)
    if stray.sum() < (1 - _MOSTLY) * given.sum():
        _refuse(column, stray, "is not like the numbers or dates around it. Correct or empty it")
    if spellings.str.fullmatch(_OTHER_DATE).mean() > _MOSTLY:
        _refuse(column, stray, "is a date in another form than YYYY-MM-DD. Rewrite the dates")
    return categories


def decimal_mark(cells: pd.DataFrame) -> DecimalMark:
    """The decimal mark of a file, judged from the numbers that only one mark explains."""
    with_comma = [name for name in cells if cells[name].str.contains(",", regex=False).any()]
    if not _mark_examples(cells[with_comma]):
        return "."
    examples = _mark_examples(cells)
    if examples.keys() >= {".", ","} or examples.keys() == {"either"}:
        raise InputError(
            f"The decimal mark is unclear from {' and '.join(examples.values())}. "
            "Set dataset.decimal=point or dataset.decimal=comma."
        )
    return "," if "," in examples else "."


def evident_mark(cells: pd.DataFrame) -> DecimalMark | None:
    """None if the first rows show neither mark, or both."""
    examples = _mark_examples(cells.head(_ROWS_SAMPLED))
    marks = [mark for mark in get_args(DecimalMark) if mark in examples]
    return marks[0] if len(marks) == 1 else None


def with_decimal_points(cells: pd.DataFrame) -> pd.DataFrame:
    """The same table, with points and commas exchanged in its columns of numbers."""
    swapped = {
        name: column.str.translate(str.maketrans(",.", ".,"))
        for name, column in cells.items()
        if _numbers(tidy_text(column).dropna().head(_ROWS_SAMPLED), ",").notna().mean() >= _MOSTLY
    }
    return cells.assign(**swapped)


def _mark_examples(cells: pd.DataFrame) -> dict[str, str]:
    """A number that needs the mark ".", one that needs ",", and one that "either" would explain."""
    examples = {}
    for name in cells:
        spellings = pd.Series(tidy_text(cells[name]).dropna().unique(), dtype=STRING)
        point, comma = _numbers(spellings, ".").notna(), _numbers(spellings, ",").notna()
        if (point | comma).mean() < _MOSTLY:
            continue
        either = point & comma & spellings.str.contains(",", regex=False)
        for mark, cases in {".": point & ~comma, ",": comma & ~point, "either": either}.items():
            if cases.any():
                examples[mark] = f"'{spellings[cases].iloc[0]}' in column '{name}'"
    return examples


def outputs_of(column: pd.Series, decimal: DecimalMark) -> pd.Series:
    """A model's outputs. Unlike features, they may be infinite, and '80%' is 0.8."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype("float64")
    with suppress(pa.ArrowInvalid):
        plain = column if decimal == "." else column.str.replace(".", "x").str.replace(",", ".")
        return pd.Series(pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False))
    text = tidy_text(column)
    numbers = _numbers(text, decimal)
    if (stray := numbers.isna() & text.notna()).any():
        raise InputError(
            f"'{column.iloc[stray.argmax()]}' in column '{column.name}', data row "
            f"{stray.argmax() + 1}, is no number. Correct it, or name only the columns that hold "
            "the model's outputs."
        )
    return numbers.mask(text.str.endswith("%"), numbers / 100)


def tidy_labels(column: pd.Series, decimal: DecimalMark) -> pd.Series:
    """'Yes' is 'yes', '1.0' is '1', and '>50K.' is '>50K' where both occur."""
    labels = column if pd.api.types.is_any_real_numeric_dtype(column) else tidy_text(column)
    if labels.isna().any():
        raise InputError(
            f"The label '{column.name}' is missing in {labels.isna().sum():,} rows, first in data "
            f"row {labels.isna().argmax() + 1}. Fill in or remove those rows."
        )
    if labels.dtype != STRING:
        return labels
    codes, spellings = pd.factorize(labels)
    spellings = spellings.to_series(index=range(len(spellings))).str.normalize("NFC")
    bare = spellings.str.removesuffix(".")
    spellings = bare.where(bare.isin(spellings), spellings)
    numbers = _numbers(spellings, decimal)
    return (
        (numbers if numbers.notna().all() else spellings)
        .iloc[codes]
        .set_axis(column.index)
        .rename(column.name)
    )


def labels_of(column: pd.Series, decimal: DecimalMark) -> pd.Series:
    """Class labels to train on."""
    labels = tidy_labels(column, decimal)
    n_classes = labels.nunique()
    if n_classes < 2 or not could_be_classes(n_classes, len(labels)):
        raise InputError(
            f"The label '{column.name}' has {n_classes:,} distinct values in {len(labels):,} rows. "
            f"A classifier needs 2 to {MAX_CLASSES:,} classes, with 4 rows each on average. "
            "Choose another column, group the values, or set dataset.task=regression."
        )
    return labels.convert_dtypes()


def numeric_labels(cells: pd.DataFrame, decimal: DecimalMark) -> pd.DataFrame:
    """The values to predict, or a multi-label model's columns of yes and no."""
    numbers = {}
    for name, column in cells.items():
        if not pd.api.types.is_any_real_numeric_dtype(column):
            column = tidy_text(column).replace(_TRUTHS)
        numbers[name] = tidy_labels(column, decimal)
        if not pd.api.types.is_any_real_numeric_dtype(numbers[name]):
            row = _numbers(tidy_text(column), decimal).isna().argmax()
            raise InputError(
                f"'{cells[name].iloc[row]}' in column '{name}', data row {row + 1}, is no number. "
                "Regression and multi-label models need numbers, or yes and no, as their labels."
            )
    return pd.DataFrame(numbers)


def _numbers(text: pd.Series, decimal: DecimalMark) -> pd.Series:
    """Each cell as a number, NaN if it is none."""
    group = f"[{'.' if decimal == ',' else ','}{_SPACES}]"
    mark = re.escape(decimal)
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    number = rf"[+-]?(({whole}({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf|infinity)"
    text = text.str.replace(_ACCOUNTANTS_MINUS, r"-\1\2", regex=True)
    text = text.str.replace("\u2212", "-").str.replace(_UNIT, r"\1", regex=True)
    text = text.where(text.str.fullmatch(number))
    return text.str.replace(group, "", regex=True).str.replace(",", ".").astype("float64")


def _seconds(dates: pd.Series) -> pd.Series:
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _finite(numbers: pd.Series) -> pd.Series:
    if (huge := numbers.abs() > np.finfo(np.float32).max).any():
        _refuse(numbers, huge, "is infinite or too large for a model. Correct or empty it")
    return numbers


def _refuse(column: pd.Series, bad: pd.Series, problem: str) -> None:
    row = int(bad.argmax())
    raise InputError(
        f"'{column.iloc[row]}' in column '{column.name}', data row {row + 1}, {problem}, or add "
        "the column to dataset.categorical or dataset.drop."
    )
