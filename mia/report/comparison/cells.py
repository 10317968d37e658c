"""One attack under one setup, over its seeds."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from mia.report.setup import Setup
from mia.stats.averages import Estimate, mean_of, mean_precision, mean_rate

AT_LEVEL = ("precision", "tpr", "fpr")
OVERALL = ("auc", "accuracy", "seconds", "test_accuracy", "test_score")


Rate = Annotated[float, Field(ge=0, le=1)]


class Point(BaseModel):
    tpr: Rate
    fpr: Rate
    tpr_interval: tuple[Rate, Rate] | None = None

    @property
    def precision(self) -> float | None:
        return self.tpr / (self.tpr + self.fpr) if self.tpr + self.fpr else None


class Sizes(BaseModel):
    member: Annotated[int, Field(ge=1, le=10**12)]
    nonmember: Annotated[int, Field(ge=1, le=10**12)]


class AtLevel(BaseModel):
    level: Rate
    pinball_loss: float | None
    calibrated: Point | None
    roc: Point | None
    native: Point | None


class Trial(BaseModel):
    """One attack of one run."""

    folder: Path
    written: float
    setup: Setup
    seed: int | None
    records: Sizes
    test_accuracy: Rate | None
    test_score: float | None  # of the other tasks
    findings: list[str]
    name: str
    auc: Annotated[float, Field(ge=0, le=1 + 1e-9)]  # a sum, which may round up
    accuracy: Rate
    seconds: float
    at_fpr: Annotated[list[AtLevel], Field(min_length=1)]
    denoise: dict[str, Any] | None = None

    def at(self, level: float) -> AtLevel | None:
        return next((at for at in self.at_fpr if at.level == level), None)


@dataclass(frozen=True)
class Cell:
    column: str  # the dataset
    context: dict[str, str]  # the other things that vary, by their group
    attack: str
    named: list[str]  # the keys of the setup that those names show
    runs: list[Trial]  # a seed may have been run more than once

    @property
    def setup(self) -> Setup:
        return self.runs[0].setup

    @property
    def row(self) -> tuple[str, str]:
        return ", ".join(self.context.values()), self.attack

    def trials(self, level: float | None = None) -> list[Trial]:
        """The newest of each seed, among those that report the level."""
        fitting = (run for run in self.runs if level is None or run.at(level))
        newest = {run.seed: run for run in sorted(fitting, key=lambda run: run.written)}
        return sorted(newest.values(), key=lambda run: run.seed or 0)

    def by_seed(
        self, figure: str, level: float | None = None, threshold: str = "calibrated"
    ) -> dict[int | None, float]:
        """Of the runs that have the figure."""
        runs = self.trials(level)
        sources = (run if level is None else getattr(run.at(level), threshold) for run in runs)
        values: list[Any] = [source and getattr(source, figure) for source in sources]
        return {run.seed: v for run, v in zip(runs, values, strict=True) if v is not None}

    def overall(self, figure: str) -> Estimate | None:
        if len(values := list(self.by_seed(figure).values())) < len(self.trials()):
            return None
        most = math.inf if figure == "seconds" else 1
        return mean_of(values, most, -math.inf if figure == "test_score" else 0)

    def at(self, level: float, threshold: str, figure: str) -> Estimate | None:
        trials = self.trials(level)
        points = [getattr(trial.at(level), threshold) for trial in trials]
        if not points or None in points:
            return None
        tprs, fprs = [point.tpr for point in points], [point.fpr for point in points]
        members, nonmembers = trials[0].records.member, trials[0].records.nonmember
        if figure == "precision":
            return mean_precision(tprs, fprs, members, nonmembers)
        if figure == "fpr":
            return mean_rate(fprs, nonmembers)
        if len(points) == 1:
            return Estimate(tprs[0], *points[0].tpr_interval or ())
        return mean_rate(tprs, members)
