"""Markdown tables of a sweep's figures, with the published ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from scipy import stats

from mia.report.comparison.cells import Cell
from mia.report.comparison.comparison import Comparison
from mia.report.comparison.tables import estimate_text
from mia.stats.averages import mean_of
from scripts.measure import markdown
from scripts.papers import published

Cells = Mapping[str, list[Cell]]  # by the dataset's name in `published`

_PRECISION = "Precision in % at the `roc` threshold (95% interval)"


def cells_by_dataset(folder: Path, names: Mapping[tuple[str, str], str]) -> Cells:
    cells = Comparison.of([folder]).cells
    return {
        name: own
        for (key, value), name in names.items()
        if (own := [cell for cell in cells if str(cell.setup.get(key)).lower() == value])
    }


def tables(cells: Cells) -> str:
    return f"{_precisions(cells, published.TABLES)}\n{pinball(cells, published.TABLES)}"


def vision(cells: Cells) -> str:
    return _precisions(cells, published.VISION)


def _precisions(cells: Cells, paper: dict) -> str:
    places = [(name, level) for name in cells for level in paper[name]]
    rows = defaultdict(dict)
    for name, level in places:
        for cell in cells[name]:
            attack = cell.setup["attack"]
            row = cell.setup.get("attack.n_shadows") or attack.replace("gaussian", "regression")
            theirs = paper[name][level].get("regression" if row == "quantile" else row)
            text = estimate_text(cell.at(level, "roc", "precision"))
            rows[cell.attack][name, level] = text + (f" / {theirs:.1f}" if theirs else "")
        target = cells[name][0]
        rows["Target's test accuracy"][name, level] = f"{target.overall('test_accuracy').mean:.1%}"
        rows["Seeds"][name, level] = len(target.trials())
    header = ["Attack", *(f"{name} at {level * 100:g}%" for name, level in places)]
    lines = ([row, *(own.get(place, "") for place in places)] for row, own in rows.items())
    return f"{_PRECISION} / the paper's.\n\n{markdown(header, lines)}"


def resnets(cells: Cells) -> str:
    text = _matrix(cells, lambda cell: cell.attack, lambda cell: _network(cell, "target"))
    return f"{text}\nFor ResNet-50 the paper's figures are those of `vision`.\n"


def mismatch(cells: Cells) -> str:
    def row(cell: Cell) -> str:
        return f"{cell.setup['attack']}, shadows {_network(cell, 'shadow')}"

    return (
        f"{_matrix(cells, row, lambda cell: _network(cell, 'target'))}\nThe paper, at 0.1%: over "
        "90 where they match, down to between 30 and 45 with simpler shadows or another family.\n"
    )


def _network(cell: Cell, group: str) -> str:
    size = next(filter(None, (cell.setup.get(f"{group}.{k}") for k in ("depth", "width", "pools"))))
    return f"{cell.setup[group]}-{size}"


def _matrix(cells: Cells, row_of, column_of) -> str:
    parts = []
    for name, own in cells.items():
        columns = list(dict.fromkeys(map(column_of, own)))
        for level in (at.level for at in own[0].runs[0].at_fpr):
            rows = defaultdict(dict)
            for cell in own:
                text = estimate_text(cell.at(level, "roc", "precision"))
                rows[row_of(cell)][column_of(cell)] = f"{text}, {cell.overall('auc').mean:.2f}"
            lines = ([row, *map(texts.get, columns)] for row, texts in rows.items())
            title = f"{name} at {level * 100:g}% FPR. {_PRECISION}, then AUC."
            parts.append(f"{title}\n\n{markdown(['Target', *columns], lines)}")
    return "\n".join(parts)


def pinball(cells: Cells, paper: dict = published.VISION) -> str:
    """Within each seed, among the attacks that have thresholds of their own."""
    lines = []
    for name, own in cells.items():
        level, by_seed = next(iter(paper[name])), defaultdict(list)
        for trial in (trial for cell in own for trial in cell.trials(level)):
            if (at := trial.at(level)).pinball_loss is not None and at.roc:
                by_seed[trial.seed].append((at.pinball_loss, -at.roc.tpr, trial.name))
        if runs := [each for each in by_seed.values() if len(each) > 2]:
            ends = [(min(run), min(run, key=lambda attack: attack[1])) for run in runs]
            exact, kind = (sum(least[at] == best[at] for least, best in ends) for at in (1, 2))
            rho = np.mean(
                [stats.spearmanr([attack[:2] for attack in run]).statistic for run in runs]
            )
            lines.append([name, len(runs[0]), len(runs), exact, kind, f"{rho:.2f}"])
    header = ["Data", "Attacks", "Seeds", "Least loss is best", "Or of its kind", "Rank agreement"]
    return (
        "Pinball loss against TPR. The paper: the least loss always "
        f"wins.\n\n{markdown(header, lines)}"
    )


def memguard(cells: Cells) -> str:
    def lines(name: str, own: list[Cell]) -> Iterable[list[str]]:
        rows = defaultdict(dict)
        for cell in own:
            row = cell.setup["attack.network"], cell.setup["denoise"] is not None
            rows[row][cell.setup["defense.budget"]] = estimate_text(cell.overall("accuracy"))
        for (network, denoised), texts in rows.items():
            theirs = zip(published.BUDGETS, published.MEMGUARD[name][denoised], strict=True)
            label = f"{name}, {network}{', denoised' * denoised}"
            yield [label, *(f"{texts.get(budget, '-')} / {figure}" for budget, figure in theirs)]

    body = (line for name, own in cells.items() for line in lines(name, own))
    table = markdown(["Budget", *(f"{budget:g}" for budget in published.BUDGETS)], body)
    return f"Attack accuracy in % (95% interval) / the paper's.\n\n{table}"


def denoising_times(cells: Cells) -> str:
    def text(cell: Cell) -> str:
        seconds = [trial.denoise["seconds_per_record"] for trial in cell.trials()]
        return estimate_text(mean_of(seconds), scale=1e6)

    lines = ([name, text(cell)] for name, own in cells.items() for cell in own)
    table = markdown(["Data", "Microseconds per answer (95% interval)"], lines)
    return f"{table}\nOur copy of the paper lacks its table; its text calls the delay little.\n"
