"""Each class and named group against its own non-members, as an average can hide a rare one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Floats, Ints
from mia.stats.best_attack import lower_bound
from mia.stats.intervals import Ranking, levels_tried
from mia.stats.people import People
from mia.stats.roles import Roles

MIN_CELL = 10  # members, and non-members, of a class or group whose figures are stated

Exposure = dict[str, Any]
Parts = Sequence[tuple[str | None, pd.Series]]  # by column, or None for the classes; categories


def exposures(
    parts: Parts,
    people: People,
    roles: Roles,
    ranks: dict[str, Floats],
    level: float,
    tail: float,
) -> list[Exposure]:
    """A threshold common to all would accuse a model that is merely surer of one group.

    The chance that any of the lower bounds is too high is at most `tail`.
    """
    groups = [(name, chosen, roles.take(chosen)) for name, chosen in _groups(parts, people)]

    def sizes(own: Roles) -> tuple[int, int]:
        return int(own.member.sum()), int(own.calibrates.sum())

    def levels(own: Roles, tail: float) -> dict[float, float]:
        if min(sizes(own)) < MIN_CELL:
            return {}
        return levels_tried(level, sizes(own)[1], tail / len(ranks))

    tail /= max(sum(bool(levels(own, tail)) for _, _, own in groups), 1)

    def figures(chosen: Ints, own: Roles) -> Exposure | None:
        if not (tried := levels(own, tail)):
            return None
        rankings = [own.ranking(own.p_values(scores[chosen])) for scores in ranks.values()]
        bound, lowest = lower_bound(rankings, level, tail), min(tried)
        perfect = lower_bound([Ranking.perfect(*sizes(own))], level, tail / len(rankings))
        return {
            "attack": list(ranks)[bound.attack],
            "tpr_lower_bound": bound.value,
            "level": lowest,
            "tpr": max(ranking.tpr(lowest) for ranking in rankings),
            "most_provable": perfect.value,
        }

    return [name | {"figures": figures(chosen, own)} for name, chosen, own in groups]


def name_of(group: Exposure) -> str:
    value = group["value"]
    return f"the class '{value}'" if group["column"] is None else f"{group['column']} = {value}"


def most_exposed(groups: Sequence[Exposure]) -> Exposure | None:
    judged = (group for group in groups if group["figures"])
    return max(judged, key=lambda group: group["figures"]["tpr_lower_bound"], default=None)


def too_small(members: Ints, nonmembers: Ints) -> np.ndarray:
    """Which cells of one column to leave empty, as their counts would show who is a member.

    The totals are known, so the hidden cells must together be large enough too.
    """
    smaller = np.minimum(members, nonmembers)
    hidden = smaller < MIN_CELL
    is_empty = members[hidden].sum() + nonmembers[hidden].sum() == 0
    if not is_empty and min(members[hidden].sum(), nonmembers[hidden].sum()) < MIN_CELL:
        hidden[np.where(hidden, np.inf, smaller).argmin()] = True
    return hidden


def _groups(parts: Parts, people: People) -> Iterator[tuple[Exposure, Ints]]:
    """A person is in each group that one of their rows is in."""
    for column, values in parts:
        for value, rows in values.groupby(values, observed=True).indices.items():
            chosen = people.of_row[rows]
            chosen = chosen if len(people) == len(values) else np.unique(chosen)
            yield {"column": column, "value": str(value)}, chosen
