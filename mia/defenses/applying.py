"""Put a defense around the target and around an informed attacker's shadows."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy import special

from mia.arrays import Floats, Ints
from mia.data.batches import in_batches
from mia.data.noise import Noise
from mia.data.records import Records
from mia.defenses.base import Denoiser, LearningDefense, OutputDefense, floor_of, keeps_labels
from mia.lab.handles import LabModel, Method
from mia.lab.lab import Job, Lab
from mia.lab.shadows import Shadows
from mia.runtime import progress
from mia.runtime.seeds import derive_seed
from mia.tasks.logits import logits_of
from mia.training.base import Curves, trains_stacks

_MAX_KNOWN = 10_000  # members, and non-members, that a defense learns from: as on Texas100


@dataclass(frozen=True)
class Filtered(LabModel):
    """A model whose answers are changed on their way out. Its recipe is what changes them."""

    base: LabModel
    answer: Callable[[Records], Floats]
    floor: float
    change: Callable[[Floats], Floats] | None = None  # of the probabilities, if that is all it does

    def votes(self, records: Records, noise: Noise) -> Ints:
        # An attacker need not apply its own denoiser.
        if isinstance(self.recipe, Denoiser) or keeps_labels(self.recipe):
            return self.base.votes(records, noise)
        return super().votes(records, noise)

    def asker(self) -> Callable[[Records], Floats]:
        if not (change := self.change):
            return self.logits
        ask = self.base.asker()
        return lambda batch: logits_of(
            change(special.softmax(ask(batch).astype(np.float64), axis=1)), self.floor
        )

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
class DefendedModel:
    """A model to defend, with what its defender knows."""

    name: str
    model: LabModel
    members: Callable[[], Records]
    nonmembers: Callable[[], Records]
    seed: int


def defend(
    lab: Lab,
    defense: OutputDefense | LearningDefense,
    defended: Sequence[DefendedModel],
    stacked: bool = False,
) -> list[LabModel]:
    floor = floor_of(defense)
    if isinstance(defense, OutputDefense):
        return [_filtered(defense, each.model, defense.release, floor) for each in defended]

    def answer(each: DefendedModel, fitted: LabModel, batch: Records) -> Floats:
        secret = derive_seed(each.seed, "secret").to_bytes(4)
        return defense.answer(batch.features, each.model.steady_logits(batch), fitted, secret)

    return [
        Filtered(defense, each.model, partial(answer, each, fitted), floor)
        for each, fitted in zip(defended, _learn(lab, defense, defended, stacked), strict=True)
    ]


def defend_shadows(
    lab: Lab, defense: OutputDefense | LearningDefense, shadows: Shadows, public: Records
) -> Shadows:
    """Each gets its own classifier and secret, and the public records that it did not train on."""
    plan = shadows.plan

    def each(index: int, model: LabModel) -> DefendedModel:
        job = plan.job(index)
        unseen = np.flatnonzero(~np.isin(public.ids, plan.pool.ids[plan.rows(index)]))
        own = np.roll(unseen, -index * plan.shadow_size)[: plan.shadow_size]
        return DefendedModel(job.name, model, job.records, partial(public.take, own), job.seed)

    defended = [each(index, model) for index, model in enumerate(shadows.models)]
    return dataclasses.replace(shadows, models=defend(lab, defense, defended, stacked=plan.stacked))


def denoised(model: LabModel, denoiser: Denoiser) -> LabModel:
    return _filtered(denoiser, model, denoiser.denoise, floor_of(model))


def _filtered(
    recipe: object, model: LabModel, change: Callable[[Floats], Floats], floor: float
) -> LabModel:
    return Filtered(recipe, model, lambda batch: change(model.probabilities(batch)), floor, change)


def _learn(
    lab: Lab, defense: LearningDefense, defended: Sequence[DefendedModel], stacked: bool
) -> list[LabModel]:
    def examples(each: DefendedModel) -> Records:
        known = (part().take(slice(_MAX_KNOWN)) for part in (each.members, each.nonmembers))
        return defense.examples(*map(each.model.logits, known))

    def job(each: DefendedModel) -> Job:
        fingerprint = examples(each).fingerprint
        seed = derive_seed(each.seed, "defense")
        return Job(f"defense of {each.name}", fingerprint, partial(examples, each), seed)

    learner, width, fitted = defense.learner, 1, []
    if stacked and trains_stacks(learner):
        width = learner.stack_size(first := examples(defended[0]), len(first))
    with progress.task("Preparing the defense", len(defended)) as advance:
        for start in range(0, len(defended), width):
            jobs = [job(each) for each in defended[start : start + width]]
            # Always a full stack, so that a defense does not depend on how many there are.
            filled = jobs + jobs[:1] * (width - len(jobs))
            fitted += lab.fit_together(learner, filled, len(jobs), kind="helpers")
            advance(len(jobs))
    return fitted
