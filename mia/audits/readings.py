"""A file's cells as the model's owner read them for training.

One owner's `read_csv` keeps the space after each comma and another's strips it; one takes '?' for
a category and another for a missing value. An encoder ignores every other spelling in silence.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mia.adapters.base import adapter_of
from mia.adapters.inputs import Inputs
from mia.adapters.predictions import predictions_of
from mia.adapters.scikit_learn.known_categories import respelt
from mia.audits.subject import Subject
from mia.data.io import columns
from mia.data.io.columns import USUAL_GAPS
from mia.data.text import text_columns
from mia.errors import InputError
from mia.runtime import progress
from mia.tasks.base import Task

_ROWS_TRIED = 4000


def readings(written: pd.DataFrame, typed: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The distinct ways to read the text columns, by how each would be described."""
    text = list(typed.select_dtypes("category"))
    whole = {name: _as_written(written[name], typed[name]) for name in typed if name not in text}
    gaps: dict[str, Callable[[pd.Series], pd.Series]] = {
        "only empty cells missing": lambda cells: cells == "",
        "NA and the like missing": lambda cells: cells.isin(USUAL_GAPS),
        "? and NA missing": lambda cells: columns.tidy_text(cells).isna(),
    }
    trimmed = pd.DataFrame({name: written[name].str.strip() for name in text}, written.index)
    found: dict[str, pd.DataFrame] = {}
    for spaces, cells in (("trimmed", trimmed), ("with its spaces", written[text])):
        for missing, is_gap in gaps.items():
            frame = cells.assign(**{name: cells[name].mask(is_gap(cells[name])) for name in text})
            if not any(frame.equals(other) for other in found.values()):
                found[f"{spaces}, and {missing}"] = frame
    return {way: typed.assign(**whole, **frame) for way, frame in found.items()}


def _as_written(cells: pd.Series, numbers: pd.Series) -> pd.Series:
    """Truth values and whole numbers are no floats, to a model that takes them for categories."""
    if not (numbers.dropna() % 1 == 0).all():
        return numbers
    cells = cells.str.strip()
    if cells[numbers.notna()].str.fullmatch("true|false", case=False).all():
        return numbers.map({0: False, 1: True})
    with suppress(ValueError, OverflowError):
        return cells.astype(np.int64)
    return numbers


def best_reading(
    model: Any,
    ways: dict[str, pd.DataFrame],
    labels: Any,
    classes: Sequence[str],
    task: Task | None,
) -> Inputs:
    """The one that spells the most cells as the model's encoders do.

    Among equals, the one under which the model is surest of the labels, on all records alike.
    """
    adapter = adapter_of(model)
    words = adapter.known_words()
    matches = {way: _matches(frame, words) if words else 0 for way, frame in ways.items()}
    ways = {way: ways[way] for way in ways if matches[way] == max(matches.values())}
    ways = {way: respelt(model, frame) for way, frame in ways.items()}
    first, *others = ways.values()
    if not others:
        return adapter.from_file(first)
    rows = np.random.default_rng(0).permutation(len(first))[:_ROWS_TRIED]
    labels = None if labels is None else np.asarray(labels)[rows]
    merits, refusals = {}, []
    for way, frame in ways.items():
        try:
            predictions = predictions_of(
                model, adapter.from_file(frame.iloc[rows]), labels=labels, task=task
            )
        except InputError as error:
            refusals.append(error)
            continue
        tried = Subject.of(
            np.zeros((len(rows), 0)),
            labels,
            predictions,
            np.zeros(len(rows), bool),
            classes=classes,
        )
        merits[way] = special.expit(tried.signals).mean()
    if not merits:
        raise refusals[0]
    best = max(merits, key=merits.__getitem__)
    progress.say(f"Text cells are read as {best}: the model fits the labels best that way.")
    return adapter.from_file(ways[best])


def _matches(frame: pd.DataFrame, words: set[str]) -> int:
    """Cells that are known words, less the other words in columns that have any."""
    known = [column.dropna().isin(words) for _, column in frame[text_columns(frame)].items()]
    return sum(2 * int(each.sum()) - len(each) for each in known if each.any())
