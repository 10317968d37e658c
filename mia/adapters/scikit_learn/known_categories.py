"""A model's first encoders have met every category of its members, unless those are misspelt."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from mia.data.text import STRING, text_columns

_MOST_UNKNOWN = 0.05  # of a column's cells


def column_of_unknowns(model: Any, members: pd.DataFrame) -> str | None:
    """A column of which the model ignores many values."""
    for name, known in _categories(model, list(members)).items():
        if (members[name].notna() & ~members[name].isin(known)).mean() > _MOST_UNKNOWN:
            return str(name)
    return None


def respelt(model: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """Unknown text in the spelling of the one category that it differs from only in form."""
    changed = {}
    for name, known in _categories(model, list(frame)).items():
        if name in text_columns(frame[[name]]):
            words = pd.Series([word for word in known if isinstance(word, str)], dtype=STRING)
            words = words.set_axis(_plain(words))[~_plain(words).duplicated(keep=False).to_numpy()]
            column, alike = frame[name], _plain(frame[name]).map(words)
            changed[name] = column.where(column.isin(known) | alike.isna(), alike)
    return frame.assign(**changed)


def _plain(text: pd.Series) -> pd.Series:
    return text.str.normalize("NFKC").str.strip().str.casefold().str.removesuffix(".")


def _categories(model: Any, columns: list[Any]) -> dict[Any, Any]:
    return {
        name: known
        for encoder, names in _first_encoders(model, columns)
        for name, known in zip(names, encoder.categories_, strict=True)
        if name in columns
    }


def _first_encoders(part: Any, names: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Those that get the columns as they were given, or only with their gaps filled."""
    own = getattr(part, "__dict__", {})
    if "best_estimator_" in own:
        yield from _first_encoders(part.best_estimator_, names)
    elif "steps" in own:
        steps = (step for _, step in part.steps if not _only_fills_gaps(step))
        yield from _first_encoders(next(steps, None), names)
    elif "transformers_" in own:
        for _, inner, columns in part.transformers_:
            if isinstance(columns, list) and all(isinstance(each, str) for each in columns):
                yield from _first_encoders(inner, columns)
    elif isinstance(own.get("categories"), str) and len(own.get("categories_", ())) == len(names):
        yield part, names


def _only_fills_gaps(step: Any) -> bool:
    return type(step).__name__ == "SimpleImputer" and pd.isna(step.missing_values)
