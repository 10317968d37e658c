"""Shadows for an attacker who has no recipe: the models that best imitate the target's answers."""

import dataclasses
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from mia.arrays import Floats
from mia.data.modalities.images import own_size
from mia.data.records import Records
from mia.errors import InputError
from mia.lab.handles import LabModel, signal_of
from mia.lab.lab import Lab
from mia.lab.shadows import ShadowPlan
from mia.lab.stand_ins.estimators import LADDERS, VOTING, Rung
from mia.models.vision.convnets import FastNet
from mia.runtime import progress
from mia.runtime.hardware import Hardware
from mia.settings import settings
from mia.training.base import Learner, Model, asker_of

_MAX_COMPARED, _FAMILIES_CLIMBED, _SIDE = 10_000, 3, 32


@settings
class StandIn:
    """In place of the shadows' recipe. It asks the target, and never reads its weights."""

    hardware: Hardware = dataclasses.field(default=Hardware(), compare=False)

    def check(self, records: Records) -> None:
        if not self.ladders(records):
            raise InputError(
                "Stand-in shadows are for tables, and for images that have one class each. Name "
                "the shadows' recipe instead."
            )

    def ladders(self, records: Records) -> Sequence[Sequence[Learner]]:
        """For each family, its recipes from the least capacity to the most."""
        if records.modality.has_columns and records.has_features:
            return [
                [Rung(family, step, self.hardware.cores) for step in range(len(ladder))]
                for family, ladder in LADDERS.items()
            ]
        if not (records.modality.has_pixels and records.task.has_classes):
            return []
        size = int(np.clip(own_size(records.features), _SIDE // 2, _SIDE))  # type: ignore[arg-type]
        small = FastNet(width=16, image_size=size, hardware=self.hardware)
        closer = dataclasses.replace(small, augment=False, label_smoothing=0.0)
        return [[dataclasses.replace(small, epochs=4), small, closer]]

    def like(
        self, target: LabModel, lab: Lab, plan: ShadowPlan, seconds: float = math.inf
    ) -> "Choice":
        """It tries the middle of each ladder, then climbs the best ones while that helps."""
        search, end = _Search(target, lab, plan), time.perf_counter() + seconds
        ladders, tried = self.ladders(plan.pool), dict[tuple[int, int], Choice]()

        def distance(family: int, step: int) -> float:
            is_due = not tried or time.perf_counter() < end
            if (family, step) not in tried and 0 <= step < len(ladders[family]) and is_due:
                tried[family, step] = search.tried(ladders[family][step])
            return tried[family, step].distance if (family, step) in tried else math.inf

        with progress.task("Finding models that imitate the target"):
            middles = [(family, len(ladder) // 2) for family, ladder in enumerate(ladders)]
            middles.sort(key=lambda place: distance(*place))
            for family, step in [each for each in middles if each[1]][:_FAMILIES_CLIMBED]:
                while (
                    best := min(step, step + 1, step - 1, key=partial(distance, family))
                ) != step:
                    step = best
        return min(tried.values(), key=lambda choice: choice.distance)


class Choice(NamedTuple):
    learner: Learner
    name: str
    distance: float


@dataclass(frozen=True)
class _Tempered:
    """Its logits are brought to the target's range, as no attack gains from mere confidence."""

    learner: Learner
    floor: float = -math.inf  # of a log-probability, where a share of votes can be 0
    scale: float = 1.0

    def fit(self, records: Records, seed: int) -> "_TemperedModel":
        return _TemperedModel(self.learner.fit(records, seed), self)

    def applied(self, outputs: Floats) -> Floats:
        if self.floor > -math.inf:
            outputs = special.log_softmax(outputs, axis=1).clip(min=self.floor)
        return self.scale * outputs


@dataclass(frozen=True)
class _TemperedModel:
    model: Model
    recipe: _Tempered

    def outputs(self, records: Records) -> Floats:
        return self.recipe.applied(asker_of(self.model)(records))


class _Search:
    """Nothing here tells members from other records."""

    def __init__(self, target: LabModel, lab: Lab, plan: ShadowPlan) -> None:
        self._lab, self._plan = lab, plan
        self._records = records = plan.candidates.take(slice(_MAX_COMPARED))
        self._own = signal_of(target, records, records.task.signal)
        self._outputs = target.outputs(records.take(slice(_MAX_COMPARED // 5)))

    def tried(self, learner: Learner) -> Choice:
        """By the energy distance, which on average is least for the target's own recipe."""
        plan, records = self._plan, self._records
        name = str(learner) if isinstance(learner, Rung) else "small convolutional networks"
        jobs = plan.job(0), plan.job(plan.group_size)  # their records are drawn independently
        models = [self._lab.fit_together(learner, [job], 1, "helpers")[0] for job in jobs]
        outputs = [model.outputs(records) for model in models]
        if isinstance(learner, Rung) and records.task.has_probabilities:
            learner = self._tempered(learner, outputs[0][: len(self._outputs)])
            outputs = list(map(learner.applied, outputs))
        signals = [self._own, *(records.task.signal(each, records.labels) for each in outputs)]
        # Outliers do not rule it, and yet the far ends count, where members differ most.
        centre, unit = np.median(self._own), max(self._own.std(), 1e-9)
        own, first, second = (np.arcsinh((each - centre) / unit) for each in signals)
        distance = np.mean(abs(own - first) + abs(own - second) - abs(first - second))
        return Choice(learner, name, float(distance))

    def _tempered(self, rung: Rung, outputs: Floats) -> _Tempered:
        task, tempered = self._records.task, _Tempered(rung)
        if task.has_classes and rung.family in VOTING:
            tempered = _Tempered(rung, float(special.log_softmax(self._outputs, axis=1).min()))
        wanted, own = (
            task.standardised(each).std(axis=0).mean() + 1e-9
            for each in (self._outputs, tempered.applied(outputs))
        )
        return dataclasses.replace(tempered, scale=float(wanted / own))
