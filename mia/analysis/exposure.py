"""Each class and named group against its own non-members, as an average can hide a rare one."""

from collections.abc import Iterator, Sequence

import numpy as np

from mia.analysis.summary import Exposure, ExposureFigures, GroupRow
from mia.arrays import Floats, Ints, Mask
from mia.stats.best_attack import lower_bound
from mia.stats.intervals import Ranking, levels_tried
from mia.stats.people import People
from mia.stats.roles import Roles
from mia.tasks.base import Parts

MIN_CELL = 10  # members, and non-members, of a class or group whose figures are stated
MIN_NAMED = 5  # people in a group whose value is stated
_LIKELY = 0.1  # the error of a bound for one group and one attack alone


def exposures(
    parts: Parts,
    people: People,
    roles: Roles,
    ranks: dict[str, Floats],
    level: float,
    tail: float,
) -> list[Exposure]:
    """A threshold common to all would accuse a model that is merely surer of one group.

    The chance that any `tpr_lower_bound` is too high is at most `tail`. The other figures do not
    depend on which groups there are, so naming more of them never helps a model.
    """
    groups = [(name, rows, roles.take(rows)) for name, rows in _groups(parts, people, roles)]

    def sizes(own: Roles) -> tuple[int, int]:
        return int(own.member.sum()), int(own.calibrates.sum())

    def levels(own: Roles) -> dict[float, float]:
        if min(sizes(own)) < MIN_CELL:
            return {}
        return levels_tried(level, sizes(own)[1], tail / len(ranks))

    n_tested = sum(bool(levels(own)) for _, _, own in groups)

    def figures(chosen: Ints, own: Roles) -> ExposureFigures | None:
        if not (tried := levels(own)):
            return None
        rankings = [own.ranking(own.p_values(scores[chosen])) for scores in ranks.values()]
        bound, lowest = lower_bound(rankings, level, tail / n_tested), min(tried)
        perfect = lower_bound([Ranking.perfect(*sizes(own))], level, tail / len(rankings))
        return {
            "attack": list(ranks)[bound.attack],
            "tpr_lower_bound": bound.value,
            "tpr_likely_above": max(_likely_above(ranking, level) for ranking in rankings),
            "level": lowest,
            "tpr": max(ranking.tpr(lowest) for ranking in rankings),
            "most_provable": perfect.value,
        }

    return [
        {"column": column, "value": value, "figures": figures(chosen, own)}
        for (column, value), chosen, own in groups
    ]


def _likely_above(ranking: Ranking, level: float) -> float:
    """The better of two bounds, at the lowest level that so few records resolve and at twice it."""
    lowest = 1 - (_LIKELY / 2) ** (1 / ranking.n_calibration)
    levels = {max(at, level) for at in (lowest, 2 * lowest)}
    return max(ranking.lower(at, _LIKELY) * level / at for at in levels)


def group_name(group: Exposure | GroupRow) -> str:
    column, value = group["column"], group["value"]
    if value is None:
        return f"a very rare value of {column}"
    return f"the class '{value}'" if column is None else f"{column} = {value}"


def judged(groups: Sequence[Exposure]) -> list[tuple[str, ExposureFigures]]:
    """The name and figures of each that was large enough, the most exposed first."""
    found = [(group_name(group), own) for group in groups if (own := group["figures"])]
    return sorted(found, key=lambda each: -each[1]["tpr_lower_bound"])


def too_small(members: Ints, nonmembers: Ints) -> Mask:
    """Which cells of one column to leave empty, as their counts would show who is a member.

    The totals are known, so the hidden cells must together be large enough too.
    """
    smaller = np.minimum(members, nonmembers)
    hidden = smaller < MIN_CELL
    is_empty = members[hidden].sum() + nonmembers[hidden].sum() == 0
    if not is_empty and min(members[hidden].sum(), nonmembers[hidden].sum()) < MIN_CELL:
        hidden[np.where(hidden, np.inf, smaller).argmin()] = True
    return hidden


def _groups(
    parts: Parts, people: People, roles: Roles
) -> Iterator[tuple[tuple[str | None, str | None], Ints]]:
    """A person is in each group that one of their rows is in."""
    for column, values in parts:
        found = values.groupby(values, observed=True).indices
        if not found:
            continue
        cells = [people.of_row[rows] for rows in found.values()]
        cells = cells if len(people) == len(values) else list(map(np.unique, cells))
        named = [column is None or len(cell) >= MIN_NAMED for cell in cells]
        for value, is_named, cell in zip(found, named, _absorbed(cells, roles), strict=True):
            yield (column, str(value) if is_named else None), cell


def _absorbed(cells: list[Ints], roles: Roles) -> list[Ints]:
    """A handful of people in small cells also count in the next smallest.

    Its rates would otherwise tell its counts, and so by the totals theirs.
    """
    smaller = np.array([min(roles.member[c].sum(), roles.calibrates[c].sum()) for c in cells])
    few = [cell for cell, size in zip(cells, smaller, strict=True) if size < MIN_CELL]
    if not 0 < sum(map(len, few)) < 2 * MIN_CELL or len(few) == len(cells):
        return cells
    host = np.where(smaller < MIN_CELL, np.inf, smaller).argmin()
    return [np.unique(np.r_[cell, *few]) if at == host else cell for at, cell in enumerate(cells)]
