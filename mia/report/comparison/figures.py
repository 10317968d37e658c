"""One panel per dataset: ROC overlays, power against compute, and what defenses cost."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mia.report.comparison import labels
from mia.report.comparison.cells import Cell
from mia.report.comparison.comparison import Comparison
from mia.report.plots import as_text, log_roc_axes, tradeoff_axes
from mia.report.results import Results
from mia.runtime import progress
from mia.stats.averages import Estimate

_PANELS_ACROSS, _POINTS = 3, 200
_BUDGETS = ("defense.budget", "defense.epsilon", "defense.k", "defense.decimals")
_STYLES = ("-", "--", "-.", ":")
_MARKERS = "os^D"


class _Panels:
    """A name has one look in all panels, and one entry in the legend below them."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns, self._looks = columns, dict[str, dict[str, Any]]()
        self._across = min(len(columns), _PANELS_ACROSS)
        self._down = math.ceil(len(columns) / self._across)
        self._figure = Figure(layout="constrained", dpi=130)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        for number, column in enumerate(self._columns, start=1):
            axes = self._figure.add_subplot(self._down, self._across, number)
            axes.set_title(as_text(column), fontsize=10, wrap=True)
            axes.grid(alpha=0.3)
            yield column, axes

    def look(self, name: str, as_points: bool = False) -> dict[str, str]:
        style, colour = divmod(len(self._looks), 10)
        new = {"color": f"C{colour}", "linestyle": _STYLES[style % len(_STYLES)]}
        if as_points:
            new |= {"linestyle": "", "marker": _MARKERS[style % len(_MARKERS)]}
        return self._looks.setdefault(name, new)

    def finished(self) -> Figure:
        width = max(4.2 * self._across, 6)
        across = max(int(width / (0.07 * max(map(len, self._looks)) + 0.8)), 1)
        height = 3.7 * self._down + 0.2 * math.ceil(len(self._looks) / across) + 0.2
        self._figure.set_size_inches(width, height)
        self._figure.legend(
            [Line2D([], [], **look) for look in self._looks.values()],
            list(map(as_text, self._looks)),
            loc="outside lower center",
            ncols=across,
            fontsize=8,
            frameon=False,
        )
        return self._figure


def roc_overlays(comparison: Comparison) -> Figure:
    """At each FPR, the mean over seeds of the best TPR within it."""
    panels = _Panels(comparison.columns)
    with progress.task("Reading the scores", len(comparison.cells), announce=False) as advance:
        for column, axes in panels:
            sizes = [cell.runs[0].records for cell in comparison.under(column)]
            for cell, own in zip(comparison.under(column), sizes, strict=True):
                levels = np.geomspace(1 / own.nonmember, 1, _POINTS)
                rocs = (Results.load(trial.folder).roc(trial.name) for trial in cell.trials())
                tprs = np.mean([[roc.best_within(at)[0] for at in levels] for roc in rocs], axis=0)
                axes.step(levels, tprs, where="post", **panels.look(_name(cell)))
                advance(1)
            log_roc_axes(axes, max(n.member for n in sizes), max(n.nonmember for n in sizes))
    return panels.finished()


def power_against_compute(comparison: Comparison, threshold: str) -> Figure:
    """Lines join the same attack with more and more shadows."""
    panels = _Panels(comparison.columns)
    for column, axes in panels:
        level = comparison.levels(column)[0]
        for name, cells in _series(comparison.under(column), "attack.n_shadows").items():
            points = [(_seconds(cell), cell.at(level, threshold, "tpr")) for cell in cells]
            spreads = [comparison.deviation(cell, "tpr", level, threshold) for cell in cells]
            _draw(axes, points, spreads, panels.look(name))
        axes.set(xlabel="Cost (s)", ylabel=f"TPR at {level * 100:g}% FPR, {threshold}")
        if axes.has_data():
            _log_seconds(axes)
    return panels.finished()


def accuracy_against_budget(comparison: Comparison) -> Figure | None:
    """None unless a defense's budget varies."""
    budgets = {
        cell.column: key for cell in comparison.cells for key in _BUDGETS if key in cell.named
    }
    if not budgets:
        return None
    panels = _Panels(list(budgets))
    for column, axes in panels:
        key = budgets[column]
        for name, cells in _series(comparison.under(column), key).items():
            points = [(cell.setup.get(key), cell.overall("accuracy")) for cell in cells]
            if key in cells[0].setup:
                spreads = [comparison.deviation(cell, "accuracy") for cell in cells]
                _draw(axes, points, spreads, panels.look(name))
            elif accuracy := points[0][1]:  # no defense, or another
                axes.axhline(accuracy.mean, **panels.look(name))
        if key in ("defense.k", "defense.decimals"):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel=key, ylabel="Attack's accuracy")
    return panels.finished()


def utility_against_leakage(comparison: Comparison, threshold: str) -> Figure | None:
    """Each target or defense under its strongest attack. None unless they vary."""
    by_column: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
    for cell in comparison.cells:
        tpr = cell.at(comparison.levels(cell.column)[0], threshold, "tpr")
        utility = cell.overall("test_accuracy") or cell.overall("test_score")
        name = ", ".join(cell.context[g] for g in ("target", "defense") if g in cell.context)
        if tpr and utility and name:
            point = max(tpr.mean, 1 / cell.runs[0].records.member), utility.mean
            by_column[cell.column][name] = max(by_column[cell.column].get(name, point), point)
    if not (columns := [column for column, points in by_column.items() if len(points) > 1]):
        return None
    panels = _Panels(columns)
    for column, axes in panels:
        for name, point in by_column[column].items():
            axes.plot(*point, **panels.look(name, as_points=True))
        is_accuracy = comparison.under(column)[0].overall("test_accuracy")
        tradeoff_axes(
            axes, comparison.levels(column)[0], "Test accuracy" if is_accuracy else "Test score"
        )
    return panels.finished()


def _log_seconds(axes: Any) -> None:
    """Over less than two decades, Matplotlib would label the minor ticks too, and they collide."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, high / 6), high)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axes.xaxis.set_major_formatter(lambda seconds, _: f"{seconds:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _seconds(cell: Cell) -> float:
    return float(np.mean([trial.seconds for trial in cell.trials()]))


def _name(cell: Cell, without: str = "") -> str:
    setup = {key: value for key, value in cell.setup.items() if key != without}

    return ", ".join(labels.phrase(setup, cell.named, group) for group in ["attack", *cell.context])


def _series(cells: Sequence[Cell], along: str) -> dict[str, list[Cell]]:
    series = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.setup.get(along) or 0):
        series[_name(cell, without=along)].append(cell)
    return series


def _draw(
    axes: Any,
    points: Sequence[tuple[Any, Estimate | None]],
    deviations: Sequence[float | None],
    look: dict[str, str],
) -> None:
    known = [(x, y, spread) for (x, y), spread in zip(points, deviations, strict=True) if y]
    means = [y.mean for _, y, _ in known]
    axes.plot([x for x, *_ in known], means, marker="o", markersize=4, **look)
    for x, (mean, low, high), spread in known:
        if spread is not None:
            low, high = max(mean - spread, 0), min(mean + spread, 1)
        if low is not None:
            axes.vlines(x, low, high, color=look["color"], alpha=0.5)
    axes.yaxis.set_major_formatter(lambda rate, _: f"{rate * 100:g}%")
