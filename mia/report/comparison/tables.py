"""The paper-style table, with attacks down and datasets and FPR levels across, in each format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from mia.data.text import text_columns
from mia.report.comparison import labels, pairs
from mia.report.comparison.cells import AT_LEVEL, OVERALL, Cell
from mia.report.comparison.comparison import Comparison
from mia.report.spreadsheet import inert
from mia.report.table import OPERATING_POINTS, terminal
from mia.stats.averages import Estimate, deviation_of

TITLES = {
    "precision": "Precision (%)",
    "tpr": "TPR (%)",
    "gain": "Gain in TPR (points)",
    "fpr": "Real FPR (%)",
    "auc": "AUC (%)",
    "accuracy": "Attack's accuracy (%)",
    "seconds": "Cost (s)",
    "test_accuracy": "Target's test accuracy (%)",
    "test_score": "Target's test R\N{SUPERSCRIPT TWO} or F1 (%)",
}


@dataclass(frozen=True)
class Grid:
    figure: str
    title: str
    sides: list[str]  # the headings of the rows' names
    columns: list[tuple[str, str]]  # the dataset, and the level if there is one
    names: list[list[str]]
    rows: list[list[str]]
    means: list[list[float | None]]

    @classmethod
    def of(cls, comparison: Comparison, figure: str, threshold: str) -> "Grid":
        cells = {(cell.row, cell.column): cell for cell in comparison.cells}
        at_level = figure not in OVERALL
        places = [
            (column, level)
            for column in comparison.columns
            for level in (comparison.levels(column) if at_level else [None])
        ]
        scale, digits = 1 if figure == "seconds" else 100, 1 + (figure == "fpr")

        def entry(cell: Cell | None, level: float | None) -> tuple[str, float | None]:
            if cell is None:
                return "", None
            if figure == "gain":
                return _gain(comparison, cell, level, threshold)
            found = cell.overall(figure) if level is None else cell.at(level, threshold, figure)
            if (
                found
                and (spread := comparison.deviation(cell, figure, level, threshold)) is not None
            ):
                parts = (f"{scale * each:.{digits}f}" for each in (found.mean, spread))
                return " \N{PLUS-MINUS SIGN} ".join(parts), found.mean
            return estimate_text(found, scale, digits), found.mean if found else None

        rows = comparison.rows
        shown = slice(not any(context for context, _ in rows), None)
        entries = [[entry(cells.get((row, at)), level) for at, level in places] for row in rows]
        title = TITLES[figure] + (f" at the {threshold} threshold" if at_level else "")
        if figure == "gain":
            title += f", over {comparison.against or 'the first attack'} on the same targets"
        return cls(
            figure,
            title,
            ["Setting", "Attack"][shown],
            [(column, f"{level * 100:g}% FPR" if level else "") for column, level in places],
            [list(row[shown]) for row in rows],
            [[text for text, _ in row] for row in entries],
            [[mean for _, mean in row] for row in entries],
        )

    @property
    def is_empty(self) -> bool:
        return all(mean is None for row in self.means for mean in row)

    @property
    def spans(self) -> list[tuple[str, int]]:
        return [(name, len(list(own))) for name, own in groupby(name for name, _ in self.columns)]

    @property
    def lines(self) -> list[list[str]]:
        return [names + row for names, row in zip(self.names, self.rows, strict=True)]


def _gain(
    comparison: Comparison, cell: Cell, level: float | None, threshold: str
) -> tuple[str, float | None]:
    rival = pairs.rival_of(comparison, cell)
    if not (found := rival and pairs.gain(cell, rival, level, threshold)):
        return "-", None
    mean, *ends = (f"{100 * each:+.1f}" for each in found[0] if each is not None)
    return f"{mean} ({ends[0]} to {ends[1]})" if ends else mean, found[0].mean


def estimate_text(estimate: Estimate | None, scale: float = 100, digits: int = 1) -> str:
    if estimate is None:
        return "-"
    mean, *ends = (f"{scale * each:.{digits}f}" for each in estimate if each is not None)
    return f"{mean} ({ends[0]}\N{EN DASH}{ends[1]})" if ends else mean


def print_comparison(
    comparison: Comparison,
    figures: Sequence[str] = ("precision", "tpr"),
    threshold: str = "calibrated",
) -> None:
    console = terminal()
    for figure in figures:
        grid = Grid.of(comparison, figure, threshold)
        console.print(f"\n{grid.title}")
        for part in _parts_that_fit(grid, console.width):
            table = Table(*grid.sides, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for column in table.columns:
                column.overflow = "fold"
            for heading in grid.columns[part]:
                table.add_column(Text("\n".join(heading).strip()), justify="right", no_wrap=True)
            for names, row in zip(grid.names, grid.rows, strict=True):
                if any(row[part]):
                    table.add_row(*map(Text, names + row[part]))
            console.print(table)
    for note in comparison.notes:
        console.print(note, soft_wrap=True)


def _parts_that_fit(grid: Grid, width: int) -> Iterator[slice]:
    """Tables one below the other, since a number that is cut short is another number."""
    room = width - min(max(len("  ".join(names)) for names in grid.names), width // 2) - 4
    first, used = 0, 0
    for at, heading in enumerate(grid.columns):
        needed = max(map(len, [*heading, *(row[at] for row in grid.rows)])) + 2
        if used and used + needed > room:
            yield slice(first, at)
            first, used = at, 0
        used += needed
    yield slice(first, None)


def markdown(grids: Sequence[Grid], notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))

    def line(texts: Sequence[str]) -> str:
        return f"| {' | '.join(map(escaped, texts))} |\n"

    tables = (
        f"## {grid.title}\n\n"
        + line([*grid.sides, *(", ".join(filter(None, heading)) for heading in grid.columns)])
        + f"{'|---' * len(grid.sides)}{'|--:' * len(grid.columns)}|\n"
        + "".join(map(line, grid.lines))
        for grid in grids
    )
    return "\n".join([*tables, *(f"{escaped(note)}\n" for note in notes)])


def one_line(text: str) -> str:
    return " ".join(text.split())


def frame(comparison: Comparison) -> pd.DataFrame:
    """One row per cell, level and threshold, with a column for each setting that varies."""
    varied = dict.fromkeys(key for cell in comparison.cells for key in cell.named)
    keys = [key for key in varied if key != "attack" and not labels.is_about_data(key)]
    rows = []
    for cell in comparison.cells:
        names = {"dataset": cell.column, "setting": cell.row[0], "attack": cell.attack}
        names |= {key: labels.text_of(cell.setup[key]) if key in cell.setup else "" for key in keys}
        overall = {figure: cell.overall(figure) for figure in OVERALL}
        for level in filter(cell.trials, comparison.levels(cell.column)):
            for threshold in OPERATING_POINTS:
                rates = {figure: cell.at(level, threshold, figure) for figure in AT_LEVEL}
                if rates["tpr"] or threshold == "calibrated":
                    place = {
                        "level": level,
                        "threshold": threshold,
                        "seeds": len(cell.trials(level)),
                    }
                    by_seed = {each: cell.by_seed(each, level, threshold) for each in AT_LEVEL}
                    by_seed |= {each: cell.by_seed(each) for each in OVERALL}
                    spreads = {f"{k}_sd": deviation_of([*v.values()]) for k, v in by_seed.items()}
                    rows.append(names | place | _with_ends(rates | overall) | spreads)
    return pd.DataFrame(rows)


def csv(table: pd.DataFrame) -> str:
    texts = {name: inert(table[name]) for name in text_columns(table)}
    return table.assign(**texts).to_csv(index=False)


def _with_ends(estimates: dict[str, Estimate | None]) -> dict[str, float | None]:
    return {
        figure + end: value
        for figure, estimate in estimates.items()
        for end, value in zip(("", "_low", "_high"), estimate or [None] * 3, strict=True)
    }
