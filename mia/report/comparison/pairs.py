"""Attacks compared on the targets that they share, which takes the targets' own spread out."""

from itertools import permutations

import pandas as pd

from mia.report.comparison.cells import Cell
from mia.report.comparison.comparison import Comparison
from mia.stats.averages import Estimate, mean_gain

_COLUMNS = [
    "dataset", "setting", "attack", "against", "figure", "level", "threshold", "seeds", "gain",
    "gain_low", "gain_high", "p_value",
]  # fmt: skip


def rival_of(comparison: Comparison, cell: Cell) -> Cell | None:
    """The reference attack on the same dataset and setting. It has none itself."""
    peers = (each for each in comparison.under(cell.column) if each.context == cell.context)
    rival = next((each for each in peers if comparison.against in (None, each.attack)), None)
    return None if rival is cell else rival


def gain(
    cell: Cell, rival: Cell, level: float | None, threshold: str
) -> tuple[Estimate, float | None, int] | None:
    """In TPR at the level, or else in AUC, with its p-value and the number of shared seeds."""
    own, other = (
        each.by_seed("tpr" if level else "auc", level, threshold) for each in (cell, rival)
    )
    if not (gains := [own[seed] - other[seed] for seed in own if seed in other]):
        return None
    return *mean_gain(gains, 1 / cell.runs[0].records.member if level else 0), len(gains)


def frame(comparison: Comparison, threshold: str) -> pd.DataFrame:
    """Every pair, in both orders."""
    rows = []
    for column in comparison.columns:
        levels = [*comparison.levels(column), None]
        for cell, rival in permutations(comparison.under(column), 2):
            for level in levels if cell.context == rival.context else []:
                if found := gain(cell, rival, level, threshold):
                    estimate, p_value, seeds = found
                    figure = ("tpr", level, threshold) if level else ("auc", None, None)
                    rows.append(
                        [column, *cell.row, rival.attack, *figure, seeds, *estimate, p_value]
                    )
    return pd.DataFrame(rows, columns=_COLUMNS)
