"""A file's cells as the model's owner read them for training.

One owner's `read_csv` keeps the space after each comma and another's strips it; one takes '?' for
a category and another for a missing value. An encoder ignores every other spelling in silence.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mia.adapters.inputs import Inputs, comes_from
from mia.adapters.model_files import input_names
from mia.adapters.predictions import answers_of
from mia.adapters.scikit_learn.known_categories import respelt
from mia.attacks.signals import log_odds
from mia.audits.subject import Subject
from mia.data.io import columns
from mia.errors import InputError
from mia.runtime import progress
from mia.tasks.labels import names_of

_ROWS_TRIED = 4000
# Those that pandas takes for missing by default.
_USUAL_GAPS = (
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
    "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null",
)  # fmt: skip


def text_inputs(model: Any, names: Sequence[str]) -> list[str]:
    """The columns that the model is known to take as text, even if they look like numbers."""
    if declared := getattr(model, "text_inputs", None):
        flags = declared * len(names) if len(declared) == 1 else declared
        return [name for name, is_text in zip(names, flags, strict=False) if is_text]
    known: set[str] = set()
    for part in _fitted_parts(model):
        if hasattr(part, "get_cat_feature_indices"):
            known |= {part.feature_names_[at] for at in part.get_cat_feature_indices()}
        elif _encodes_text(part):
            pairs = zip(part.feature_names_in_, part.categories_, strict=True)
            known |= {name for name, values in pairs if isinstance(values[0], str)}
    return [name for name in names if name in known]


def _encodes_text(part: Any) -> bool:
    return hasattr(part, "categories_") and hasattr(part, "feature_names_in_")


def _fitted_parts(model: Any) -> Iterator[Any]:
    yield model
    own = getattr(model, "__dict__", {})
    parts = [entry[1] for key in ("steps", "transformers_") for entry in own.get(key, [])]
    parts += [own[key] for key in ("best_estimator_", "estimator_", "estimator") if key in own]
    for part in parts:
        yield from _fitted_parts(part)


def readings(written: pd.DataFrame, typed: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The distinct ways to read the text columns, by how each would be described."""
    text = list(typed.select_dtypes("category"))
    whole = {name: _as_written(written[name], typed[name]) for name in typed if name not in text}
    gaps: dict[str, Callable[[pd.Series], pd.Series]] = {
        "only empty cells missing": lambda cells: cells == "",
        "NA and the like missing": lambda cells: cells.isin(_USUAL_GAPS),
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
    model: Any, ways: dict[str, pd.DataFrame], labels: Any, classes: Sequence[str]
) -> Inputs:
    """The one that spells the most cells as the model's encoders do.

    Among equals, the one under which the model is surest of the labels, on all records alike.
    """
    words = _known_words(model)
    matches = {way: _matches(frame, words) if words else 0 for way, frame in ways.items()}
    ways = {way: ways[way] for way in ways if matches[way] == max(matches.values())}
    ways = {way: respelt(model, frame) for way, frame in ways.items()}
    first, *others = ways.values()
    if not others:
        return _inputs(model, first)
    rows = np.random.default_rng(0).permutation(len(first))[:_ROWS_TRIED]
    names, labels = names_of(labels), None if labels is None else np.asarray(labels)[rows]
    merits, refusals = {}, []
    for way, frame in ways.items():
        try:
            answers = answers_of(model, _inputs(model, frame.iloc[rows]), names=names)
        except InputError as error:
            refusals.append(error)
            continue
        answers = answers.named(classes) if classes else answers
        tried = Subject.of(np.zeros((len(rows), 0)), labels, answers, np.zeros(len(rows), bool))
        merits[way] = special.expit(log_odds(tried.logits, tried.records.labels)).mean()
    if not merits:
        raise refusals[0]
    best = max(merits, key=merits.__getitem__)
    progress.say(f"The model gets the text {best}, as it does best on that.")
    return _inputs(model, ways[best])


def _known_words(model: Any) -> set[str]:
    lists = (each for part in _fitted_parts(model) for each in getattr(part, "categories_", []))
    words = {word for each in lists for word in each if isinstance(word, str)}
    return words | getattr(model, "known_words", set())


def _matches(frame: pd.DataFrame, words: set[str]) -> int:
    """Cells that are known words, less the other words in columns that have any."""
    known = [column.dropna().isin(words) for _, column in frame.select_dtypes("str").items()]
    return sum(2 * int(each.sum()) - len(each) for each in known if each.any())


def _inputs(model: Any, frame: pd.DataFrame) -> Inputs:
    if comes_from(model, "lightgbm") or comes_from(model, "xgboost"):  # they take no plain text
        frame = frame.astype(dict.fromkeys(frame.select_dtypes("str"), "category"))
    has_text = not all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    takes_frames = input_names(model) or has_text or callable(model)
    return Inputs(frame) if takes_frames else Inputs(frame, np.asarray)
