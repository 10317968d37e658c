"""The tables as a paper prints them: labelled, without empty columns, the best value in bold."""

import dataclasses
import re
from collections.abc import Sequence
from itertools import compress

from mia.report.comparison.tables import Grid, one_line

_ESCAPES = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\N{EN DASH}": "--",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{SUPERSCRIPT TWO}": "$^2$",
}
_BEST = {"precision": max, "tpr": max, "auc": max, "accuracy": max, "seconds": min}
_IN_PRINT = {
    "lira": "LiRA", "lira_offline": "LiRA offline", "rmia": "RMIA", "base": "BASE",
    "Cifar10": "CIFAR-10", "Cifar100": "CIFAR-100", "Cinic10": "CINIC-10", "Acs": "ACS",
    "FashionMnist": "Fashion-MNIST", "ChMnist": "CH-MNIST",
}  # fmt: skip


def latex(grids: Sequence[Grid], notes: Sequence[str]) -> str:
    lines = [r"% Needs \usepackage{booktabs}.", *(f"% {one_line(note)}" for note in notes)]
    for grid in (_filled(grid) for grid in grids if not grid.is_empty):
        spans = [rf"\multicolumn{{{count}}}{{c}}{{{_name(name)}}}" for name, count in grid.spans]
        levels = [_escaped(level) for _, level in grid.columns]
        lines += [
            r"\begin{table}",
            rf"\centering\caption{{{_escaped(grid.title)}}}\label{{tab:mia-{grid.figure}}}",
            rf"\begin{{tabular}}{{{'l' * len(grid.sides)}{'r' * len(grid.columns)}}}",
            r"\toprule",
            _line([*grid.sides, *spans]),
            *([_line([""] * len(grid.sides) + levels)] if any(levels) else []),
            r"\midrule",
            *(_row(grid, at) for at, row in enumerate(grid.means) if set(row) != {None}),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join([*lines, ""])


def _filled(grid: Grid) -> Grid:
    kept = [set(column) != {None} for column in zip(*grid.means, strict=True)]
    return dataclasses.replace(
        grid,
        columns=list(compress(grid.columns, kept)),
        rows=[list(compress(row, kept)) for row in grid.rows],
        means=[list(compress(row, kept)) for row in grid.means],
    )


def _row(grid: Grid, at: int) -> str:
    """An attack is the best among those with the same setting."""
    names, texts = grid.names[at], list(map(_escaped, grid.rows[at]))
    peers = [row for own, row in zip(grid.names, grid.means, strict=True) if own[:-1] == names[:-1]]
    for column, mean in enumerate(grid.means[at] if grid.figure in _BEST else []):
        means = [value for row in peers if (value := row[column]) is not None]
        if len(means) > 1 and mean == _BEST[grid.figure](means):
            number, space, rest = texts[column].partition(" ")
            texts[column] = rf"\textbf{{{number}}}{space}{rest}"
    return _line([*map(_name, names), *texts])


def _name(name: str) -> str:
    name = re.sub(r"^\w+", lambda word: _IN_PRINT.get(word[0], word[0]), name)
    name = re.sub(r" n_shadows=(\d+)", r" (\1 shadows)", name)
    return _escaped(re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", name))


def _escaped(text: str) -> str:
    return one_line(text).translate(str.maketrans(_ESCAPES))


def _line(texts: Sequence[str]) -> str:
    return " & ".join(texts) + r" \\"
