"""The one pool of shadow models that all attacks share."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mia.arrays import Floats, Ints, Mask
from mia.data.records import Records, digest
from mia.data.split import mixed_in
from mia.lab.handles import LabModel, signal_of
from mia.lab.lab import Job, Lab
from mia.runtime import progress
from mia.runtime.seeds import derive_rng, derive_seed
from mia.runtime.sharing import shared_out
from mia.tasks.base import Signal
from mia.training.base import Learner, SharingLearner, trains_stacks

SIZE_TOLERANCE = 0.05  # shadows this close to the target's size count as matching it
MAX_GROUP = 64  # shadows; a count is not rounded up to a larger group


@dataclass(frozen=True)
class ShadowPlan:
    """Which records each shadow trains on.

    The pool is the candidates, topped up with public records. Shadows come in groups that
    share it out between them: complementary pairs, unless the candidates need larger groups.
    """

    candidates: Records
    public: Records
    target_size: int
    seed: int
    name: str = "shadow"
    stacked: bool = True  # False where one shadow is the rule, and a stack would be wasted
    background: Records | None = None  # every shadow trains on these too

    @property
    def group_size(self) -> int:
        return max(2, math.ceil(len(self.candidates) / (self.target_size * (1 + SIZE_TOLERANCE))))

    @property
    def shadow_size(self) -> int:
        return math.ceil(len(self.pool) / self.group_size)

    @cached_property
    def pool(self) -> Records:
        shortfall = max(self.group_size * self.target_size - len(self.candidates), 0)
        return Records.concatenate([self.candidates, self.public.take(slice(shortfall))])

    def rows(self, index: int) -> Ints:
        """The rows of the pool for shadow `index`, whatever the number of shadows."""
        group, place = divmod(index, self.group_size)
        order = derive_rng(self.seed, "group", group).permutation(len(self.pool))
        # Where the pool does not divide evenly, the last shadow wraps around to the first rows.
        return np.sort(np.resize(order, (self.group_size, self.shadow_size))[place])

    def rounded(self, count: int) -> int:
        """How many shadows are trained where `count` are asked for."""
        return count

    def job(self, index: int) -> Job:
        rows = self.rows(index)
        known = [] if self.background is None else [self.background.fingerprint]
        return Job(
            f"{self.name} {index}",
            digest(self.pool.fingerprint, rows, *known),
            lambda: mixed_in(self.pool.take(rows), self.background),
            derive_seed(self.seed, "model", index),
        )


@dataclass(frozen=True)
class MatchedPlan(ShadowPlan):
    """Shadows of the target's size whatever its share of the pool, which take whole people.

    In each group every record is in some shadow and out of some other. Where the target has most
    of the pool, as after an 80/20 split, each shadow of a group leaves out another part.
    """

    stacked: bool = False  # the sizes may differ a little

    @cached_property
    def pool(self) -> Records:
        shortfall = max(2 * self.target_size - len(self.candidates), 0)
        return Records.concatenate([self.candidates, self.public.take(slice(shortfall))])

    @property
    def leaves_out(self) -> bool:
        return 2 * self.target_size > len(self.pool)

    @property
    def group_size(self) -> int:
        n, size = len(self.pool), self.target_size
        part = n - size * (1 - SIZE_TOLERANCE) if self.leaves_out else size * (1 + SIZE_TOLERANCE)
        return max(2, math.ceil(n / part))

    @property
    def shadow_size(self) -> int:
        n = len(self.pool)
        return n - self._part_size if self.leaves_out else self._part_size

    @property
    def _part_size(self) -> int:
        n, size = len(self.pool), self.target_size
        return n // 2 if self.group_size == 2 else max(n // self.group_size, min(size, n - size))

    def rows(self, index: int) -> Ints:
        (group, place), n, people = divmod(index, self.group_size), len(self.pool), self.pool.people
        order = derive_rng(self.seed, "group", group).permutation(len(people))
        position = np.empty(len(people), np.int64)
        position[order] = people.sizes[order].cumsum() - people.sizes[order]
        start, end = (n * each // self.group_size for each in (place, place + 1))
        in_part = (position - start) % n < max(end - start, self._part_size)
        return np.flatnonzero(in_part[people.of_row] != self.leaves_out)

    def rounded(self, count: int) -> int:
        return count + -count % self.group_size if self.group_size <= MAX_GROUP else count


@dataclass(frozen=True, kw_only=True)
class GivenPlan(ShadowPlan):
    """Of shadows that were trained elsewhere, perhaps on further records too."""

    included: Mask  # (shadows, candidates)

    @cached_property
    def pool(self) -> Records:
        return self.candidates

    @property
    def group_size(self) -> int:
        return 2

    @property
    def shadow_size(self) -> int:
        return 0  # unknown

    def rows(self, index: int) -> Ints:
        return np.flatnonzero(self.included[index])


def with_all_for_none(included: Mask, axis: int = 0) -> Mask:
    """All shadows for a record that has none on this side, which then tells nothing about it.

    A pair of shadows shares one record of a pool whose size is odd.
    """
    return included | ~included.any(axis=axis, keepdims=True)


@dataclass(frozen=True)
class Shadows:
    plan: ShadowPlan
    models: list[LabModel]

    def trained_on(self, records: Records) -> Mask:
        """(shadows, records): whether each shadow saw each record."""
        ids = self.plan.pool.ids
        return np.stack(
            [np.isin(records.ids, ids[self.plan.rows(index)]) for index in range(len(self.models))]
        )

    def signals(self, records: Records, signal: Signal) -> Floats:
        """(shadows, records): `signal(logits, labels)` under each shadow."""
        signals = np.empty((len(self.models), len(records)))

        def query(index: int) -> None:
            signals[index] = signal_of(self.models[index], records, signal)
            advance(1)

        with progress.task("Querying the shadows", len(signals), announce=False) as advance:
            shared_out([partial(query, index) for index in range(len(signals))])
        return signals


def train_shadows(lab: Lab, learner: Learner, plan: ShadowPlan, count: int) -> Shadows:
    # Always whole stacks of the same shadows. The rounding of a stacked product depends on the
    # stack's shape, and a shadow must not depend on how many were asked for.
    width = 1
    if plan.stacked and trains_stacks(learner):
        width = learner.stack_size(plan.pool, plan.shadow_size)

    def stack(start: int) -> list[LabModel]:
        jobs = [plan.job(index) for index in range(start, start + width)]
        models = lab.fit_together(learner, jobs, keep=min(width, count - start))
        advance(len(models))
        return models

    with progress.task("Preparing the shadows", count) as advance:
        if isinstance(learner, SharingLearner):
            return Shadows(plan, lab.fit_each(learner, [*map(plan.job, range(count))], advance))
        stacks = shared_out([partial(stack, start) for start in range(0, count, width)])
    return Shadows(plan, [model for models in stacks for model in models])
