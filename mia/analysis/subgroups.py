"""The kinds of record that leak most. One half of the people suggests them, the other tests."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mia.analysis.summary import Subgroup
from mia.arrays import Floats, Mask
from mia.data.records import Records
from mia.runtime.seeds import derive_rng
from mia.stats.best_attack import without_ties
from mia.stats.intervals import Ranking
from mia.stats.roc import Roc
from mia.stats.roles import Roles

ALPHA = 0.05
_FEWEST = 30  # members, and non-members, of a kind and of the rest, in each half
_LARGEST = 0.55  # a kind's share of the members
_MOST_TESTED, _BEAM, _MOST_SHARED = 3, 8, 0.5
_MOST_SUGGESTING, _MOST_COLUMNS, _MOST_CATEGORIES = 10_000, 100, 12
_QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_HIGH_LEVEL, _MOST_BITS = 0.1, 7


class Condition(NamedTuple):
    text: str
    holds: Mask


def subgroups_of(
    records: Records, roles: Roles, p_values: Sequence[Floats], level: float, has_labels: bool
) -> list[Subgroup]:
    """Those whose members are shown to be found more often than the others.

    There is one record a person, in random order. Each side is ranked against its own non-members,
    so a model that is merely surer of one kind is not accused. The chance of any false claim is at
    most ALPHA.
    """
    suggests = np.arange(len(records)) % 2 == 0
    member, other = roles.member, roles.calibrates
    if (
        min((side & half).sum() for side in (member, other) for half in (suggests, ~suggests))
        < 2 * _FEWEST
    ):
        return []
    best = max(p_values, key=lambda p: Roc.of(-p[member & suggests], -p[other & suggests]).auc)
    ranks = without_ties(-best, derive_rng(0, "ties"))

    def rankings(kind: Mask, half: Mask) -> list[Ranking]:
        sides = (kind & half, ~kind & half)
        return [Ranking.of(ranks[own & member], ranks[own & other]) for own in sides]

    def margin(kind: Mask, half: Mask, at: float, tail: float) -> float:
        own, rest = rankings(kind, half)
        return own.lower(at, tail) - rest.upper(at, tail)

    def is_large(kind: Mask) -> bool:
        cells = (
            s & h & k for s in (member, other) for h in (suggests, ~suggests) for k in (kind, ~kind)
        )
        return all(np.count_nonzero(cell) >= _FEWEST for cell in cells)

    conditions = list(_conditions(records, suggests & other, has_labels))
    rows = np.flatnonzero(member & suggests)[:_MOST_SUGGESTING]
    bits = -np.log2(best[rows]).clip(min=-_MOST_BITS)
    tested: list[Condition] = []
    for kind in _most_telling(conditions, rows, bits):
        shared = (
            (kind.holds & o.holds).sum() / min(kind.holds.sum(), o.holds.sum()) for o in tested
        )
        if (
            len(tested) < _MOST_TESTED
            and max(shared, default=0) < _MOST_SHARED
            and is_large(kind.holds)
        ):
            tested.append(kind)
    found: list[Subgroup] = []
    for text, holds in tested:
        tail = ALPHA / 2 / len(tested)
        at = max((level, max(level, _HIGH_LEVEL)), key=lambda a: margin(holds, suggests, a, tail))
        if margin(holds, ~suggests, at, tail) > 0:
            # Rounded, so that no count can be worked out.
            own, rest = (round(each.tpr(at), 2) for each in rankings(holds, ~suggests))
            share = round(float(holds[member].mean()), 2)
            found.append(
                {"description": text, "share": share, "level": at, "tpr": own, "others_tpr": rest}
            )
    return found


def _most_telling(
    conditions: list[Condition], rows: np.ndarray, bits: Floats
) -> Iterator[Condition]:
    """Single conditions and pairs, by how far their members' mean exceeds the others'."""
    if not conditions:
        return
    table = np.array([each.holds[rows] for each in conditions], np.float32)
    excess = (bits - bits.mean()).astype(np.float32)

    def merits(within: Floats) -> Floats:
        sizes = table @ within
        merit = table @ (within * excess) / np.sqrt((sizes * (1 - sizes / len(rows))).clip(min=1))
        return np.where((sizes >= _FEWEST) & (sizes <= len(rows) * _LARGEST), merit, -np.inf)

    single = merits(np.ones(len(rows), np.float32))
    ranked = [(single[at], [at]) for at in np.argsort(-single)[: 4 * _BEAM]]
    for first in np.argsort(-single)[:_BEAM]:
        second = int((both := merits(table[first])).argmax())
        # A second condition must earn its place, as the best of many always adds something.
        ranked.append((both[second] - 1.5 * bits.std(), [first, second]))
    for merit, parts in sorted(ranked, key=lambda each: -each[0]):
        if merit > 0:
            text = " and ".join(conditions[at].text for at in parts)
            yield Condition(text, np.logical_and.reduce([conditions[at].holds for at in parts]))


def _conditions(records: Records, known: Mask, has_labels: bool) -> Iterator[Condition]:
    """Their values come from non-members, and are rounded, so that they repeat no member's."""
    columns: list[tuple[str, pd.Series]] = []
    if has_labels and records.task.has_classes:
        columns.append(
            (
                "the class",
                pd.Series(pd.Categorical.from_codes(records.labels, pd.Index(records.classes))),
            )
        )
    elif has_labels and not records.task.has_tokens and records.labels.ndim == 2:
        named = zip(records.classes, records.labels.T, strict=False)
        columns += [(f"the label {name}", pd.Series(values)) for name, values in named]
    if records.modality.has_columns:
        table = pd.DataFrame(records.features)
        columns += [(n if isinstance(n, str) else f"column {n}", c) for n, c in table.items()]
    for name, column in columns[:_MOST_COLUMNS]:
        counts = column[known].value_counts()
        if (is_missing := column.isna().to_numpy())[known].sum() >= _FEWEST:
            yield Condition(f"{name} is missing", is_missing)
        common = counts.index[counts.to_numpy() >= _FEWEST][:_MOST_CATEGORIES]
        if not pd.api.types.is_numeric_dtype(column):
            for value in common:
                yield Condition(
                    f"{name} is {value}", (column == value).fillna(False).to_numpy(bool)
                )
            continue
        numbers = column.to_numpy(float, na_value=np.nan)
        if len(counts) <= _MOST_CATEGORIES:
            yield from (Condition(f"{name} is {value:g}", numbers == value) for value in common)
        if len(counts) > 2:
            quantiles = np.quantile(numbers[known & ~is_missing], _QUANTILES)
            for cut in sorted({float(f"{each:.3g}") for each in quantiles}):
                yield Condition(f"{name} is at most {cut:g}", numbers <= cut)
                yield Condition(f"{name} is over {cut:g}", numbers > cut)
