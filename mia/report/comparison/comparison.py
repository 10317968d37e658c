"""Read runs, and sort their attacks into cells whose members differ only in the seed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mia.analysis.verdict import DISTRUST
from mia.errors import InputError, first_line
from mia.report.comparison import labels
from mia.report.comparison.cells import Cell, Trial
from mia.report.folders import folders_with
from mia.report.results import ERROR_FILE, SUMMARY_FILE, read_run
from mia.report.setup import digest_of, is_complete, setup_of
from mia.stats.averages import deviation_of

Spread = Literal["interval", "sd"]


@dataclass(frozen=True)
class Comparison:
    cells: list[Cell]
    caveats: list[str]
    spread: Spread = "interval"
    against: str | None = None  # the attack that the others are paired with; by default the first

    @classmethod
    def of(
        cls,
        roots: Sequence[Path],
        across: Sequence[str] = (),
        spread: Spread | None = None,
        against: str | None = None,
    ) -> "Comparison":
        """Of all runs below the folders. Groups in `across`, such as `target`, join the columns."""
        trials, notes = _read(roots)
        alike = defaultdict(list)
        for trial in trials:
            alike[digest_of(trial.setup)].append(trial)
        setups = [runs[0].setup for runs in alike.values()]
        datasets = labels.dataset_names(setups)
        movable = {labels.group_of(key) for setup in setups for key in setup} - {"attack"}
        if unknown := set(across) - movable:
            choices = ", ".join(sorted(key for key in movable if not labels.is_about_data(key)))
            raise InputError(f"--across {min(unknown)} is not possible. Choose from {choices}.")
        cells = []
        for runs, dataset, keys in zip(
            alike.values(), datasets, labels.varying(setups, datasets), strict=True
        ):
            setup = runs[0].setup
            groups = dict.fromkeys(labels.group_of(k) for k in keys if not labels.is_about_data(k))
            context = {group: labels.phrase(setup, keys, group) for group in groups}
            context.pop("attack", None)
            column = ", ".join([dataset, *(context.pop(g) for g in across if g in context)])
            cells.append(Cell(column, context, labels.phrase(setup, keys, "attack"), keys, runs))
        attacks = dict.fromkeys(cell.attack for cell in cells)
        if against is not None and against not in attacks:
            raise InputError(f"--against {against} is unknown. Choose from: {'; '.join(attacks)}.")
        # From two seeds, Student's interval spans nearly everything.
        spread = spread or ("sd" if max(len(cell.trials()) for cell in cells) == 2 else "interval")
        return cls(cells, [*notes, *_caveats(cells)], spread, against)

    @property
    def notes(self) -> list[str]:
        seeds = {len(cell.trials()) for cell in self.cells}
        counts = f"{min(seeds)} to {max(seeds)}" if len(seeds) > 1 else f"{min(seeds)}"
        deviations = "After \N{PLUS-MINUS SIGN} is the standard deviation. " * (self.spread == "sd")
        return [
            f"Seeds per cell: {counts}. {deviations}In brackets are 95% intervals.",
            *self.caveats,
        ]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(cell.column for cell in self.cells))

    @property
    def rows(self) -> list[tuple[str, str]]:
        """In the order of their first runs, with each context's attacks together."""
        rows = dict.fromkeys(cell.row for cell in self.cells)
        contexts = list(dict.fromkeys(context for context, _ in rows))
        return sorted(rows, key=lambda row: contexts.index(row[0]))

    def deviation(
        self, cell: Cell, figure: str, level: float | None = None, threshold: str = "calibrated"
    ) -> float | None:
        """Over the seeds, if that is shown in place of an interval."""
        values = list(cell.by_seed(figure, level, threshold).values())
        return deviation_of(values) if self.spread == "sd" else None

    def under(self, column: str) -> list[Cell]:
        return [cell for cell in self.cells if cell.column == column]

    def levels(self, column: str) -> list[float]:
        runs = (run for cell in self.under(column) for run in cell.runs)
        return list(dict.fromkeys(at.level for run in runs for at in run.at_fpr))


def _read(roots: Sequence[Path]) -> tuple[list[Trial], list[str]]:
    trials, notes = [], []
    for folder in folders_with(SUMMARY_FILE, roots):
        try:
            trials += _trials(folder)
        except InputError as error:
            notes.append(f"Left out: {error}")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            notes.append(f"Left out: {folder} holds no whole results: {first_line(error)}")
    if failed := folders_with(ERROR_FILE, roots):
        notes.append(f"Failed jobs: {len(failed)}, such as {failed[0]}.")
    if not trials:
        places = ", ".join(map(str, roots))
        raise InputError(" ".join([f"There are no results in {places}.", *notes[:3]]))
    return trials, notes


def _trials(folder: Path) -> list[Trial]:
    summary, trials = read_run(folder), []
    for position, attack in enumerate(summary["attacks"]):
        setup = setup_of(summary, position)
        if not is_complete(setup):  # it cannot be known to match another
            setup["run"] = str(folder.resolve())
        shared = {
            "folder": folder,
            "written": (folder / SUMMARY_FILE).stat().st_mtime,
            "setup": setup,
            "seed": summary["config"].get("seed"),
            "records": summary["records"],
            "test_accuracy": summary["target"]["test_accuracy"],
            "test_score": summary["target"]["test_score"]
            if summary["task"] in ("regression", "multilabel")
            else None,
            "findings": [finding["kind"] for finding in summary["findings"]],
        }
        trials.append(Trial.model_validate({**attack, **shared}))
    return trials


def _caveats(cells: Sequence[Cell]) -> list[str]:
    notes = []
    if repeats := sum(len(cell.runs) - len(cell.trials()) for cell in cells):
        notes.append(f"Repeats of a setup and seed count once, by the newest ({repeats} in all).")
    setups = [cell.setup for cell in cells]
    unnamed = {
        key
        for cell, keys in zip(cells, labels.varying(setups, [c.row for c in cells]), strict=True)
        for key in keys
        if key not in cell.named and not labels.is_about_data(key)
    }
    if unnamed:
        notes.append(f"The columns also differ in {', '.join(sorted(unnamed))}.")
    for kind in DISTRUST:
        if hit := [run.folder for cell in cells for run in cell.trials() if kind in run.findings]:
            notes.append(
                f"The finding `{kind}` makes the figures of {len(set(hit))} runs untrustworthy, "
                f"such as {hit[0]}."
            )
    return notes
