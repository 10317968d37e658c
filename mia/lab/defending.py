"""Put a defense around the target and around an informed attacker's shadows."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np

from mia import progress
from mia.arrays import Floats
from mia.data.records import Records
from mia.lab.handles import LabModel, Method
from mia.lab.lab import Job, Lab
from mia.lab.shadows import Shadows
from mia.models.base import Curves, trains_stacks
from mia.models.batches import in_batches
from mia.models.defense import Denoiser, LearningDefense, OutputDefense
from mia.models.outputs import FLOOR, logits_of
from mia.seeds import derive_seed

_MAX_KNOWN = 10_000  # members, and non-members, that a defense learns from: as on Texas100


@dataclass(frozen=True)
class Filtered(LabModel):
    """A model whose answers are changed on their way out. Its recipe is what changes them."""

    base: LabModel
    answer: Callable[[Records], Floats]
    floor: float

    @property
    def is_new(self) -> bool:
        return self.base.is_new

    @property
    def curves(self) -> Curves:
        return self.base.curves

    def probabilities(self, records: Records) -> Floats:
        return in_batches(self.answer, records)

    def _outputs(self, method: Method, records: Records) -> Floats:
        model = SimpleNamespace(logits=lambda batch: logits_of(self.answer(batch), self.floor))
        return self._query(model, method, records)


@dataclass(frozen=True)
class Ward:
    """A model to defend, with what its defender knows."""

    name: str
    model: LabModel
    members: Callable[[], Records]
    nonmembers: Callable[[], Records]
    seed: int


def defend(
    lab: Lab, defense: OutputDefense | LearningDefense, wards: Sequence[Ward], stacked: bool = False
) -> list[LabModel]:
    floor = getattr(defense, "floor", FLOOR)
    if isinstance(defense, OutputDefense):
        return [_filtered(defense, ward.model, defense.release, floor) for ward in wards]

    def answer(ward: Ward, fitted: LabModel, batch: Records) -> Floats:
        secret = derive_seed(ward.seed, "secret").to_bytes(4)
        return defense.answer(batch.features, ward.model.steady_logits(batch), fitted, secret)

    return [
        Filtered(defense, ward.model, partial(answer, ward, fitted), floor)
        for ward, fitted in zip(wards, _learn(lab, defense, wards, stacked), strict=True)
    ]


def defend_shadows(
    lab: Lab, defense: OutputDefense | LearningDefense, shadows: Shadows, public: Records
) -> Shadows:
    """Each gets its own classifier and secret, and the public records that it did not train on."""
    plan = shadows.plan

    def ward(index: int, model: LabModel) -> Ward:
        job = plan.job(index)
        unseen = np.flatnonzero(~np.isin(public.ids, plan.pool.ids[plan.rows(index)]))
        own = np.roll(unseen, -index * plan.shadow_size)[: plan.shadow_size]
        return Ward(job.name, model, job.records, partial(public.take, own), job.seed)

    wards = [ward(index, model) for index, model in enumerate(shadows.models)]
    return dataclasses.replace(shadows, models=defend(lab, defense, wards, stacked=plan.stacked))


def denoised(model: LabModel, denoiser: Denoiser) -> LabModel:
    return _filtered(denoiser, model, denoiser.denoise, getattr(model, "floor", FLOOR))


def _filtered(
    recipe: object, model: LabModel, change: Callable[[Floats], Floats], floor: float
) -> LabModel:
    return Filtered(recipe, model, lambda batch: change(model.probabilities(batch)), floor)


def _learn(
    lab: Lab, defense: LearningDefense, wards: Sequence[Ward], stacked: bool
) -> list[LabModel]:
    def examples(ward: Ward) -> Records:
        known = (part().take(slice(_MAX_KNOWN)) for part in (ward.members, ward.nonmembers))
        return defense.examples(*map(ward.model.logits, known))

    def job(ward: Ward) -> Job:
        fingerprint = examples(ward).fingerprint
        seed = derive_seed(ward.seed, "defense")
        return Job(f"defense of {ward.name}", fingerprint, partial(examples, ward), seed)

    learner, width, fitted = defense.learner, 1, []
    if stacked and trains_stacks(learner):
        width = learner.stack_size(first := examples(wards[0]), len(first))
    with progress.task("Preparing the defense", len(wards)) as advance:
        for start in range(0, len(wards), width):
            jobs = [job(ward) for ward in wards[start : start + width]]
            # Always a full stack, so that a defense does not depend on how many there are.
            filled = jobs + jobs[:1] * (width - len(jobs))
            fitted += lab.fit_together(learner, filled, len(jobs), kind="helpers")
            advance(len(jobs))
    return fitted
