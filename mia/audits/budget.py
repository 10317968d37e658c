"""How many records and shadows an audit's time affords. At most half of it goes to shadows."""

import math
import time

import numpy as np

from mia.analysis.summary import Finding
from mia.arrays import Ints
from mia.attacks.surrogate.neighbours import fits_trees
from mia.audits.subject import Subject
from mia.data.records import Records
from mia.lab.lab import Lab
from mia.lab.shadows import MAX_GROUP, ShadowPlan, train_shadows
from mia.runtime.seeds import derive_rng
from mia.stats.people import People
from mia.tasks.scores import Scores
from mia.training.base import Learner
from mia.training.weights import Costs

MAX_SHADOWS = 16  # or two groups of them, if those are more
# The surrogate's seconds for each record, on two cores.
_SECONDS, _USUAL_COLUMNS, _SECONDS_PER_FURTHER_COLUMN = 0.0006, 64, 0.0000015
_PER_FURTHER_CLASS = 0.7  # of that, as far as trees are fitted for each
_MIN_SAMPLE = 5000  # records of the usual width
_ROWS_FOR_WIDTH = 2000
_SECONDS_PER_SHADOW = 0.00002  # of `learned`, for each record
# Of `gradient`, for each record: for a step of a product within a full group, for the group's
# solution, and for a step of the solution across groups.
_GROUP, _SECONDS_PER_STEP, _SECONDS_TO_SOLVE, _SECONDS_ACROSS = 4096, 4e-8, 0.0003, 6e-8
_MOST_WITHOUT_SHADOWS = 0.8  # of the time


class Budget:
    """It starts with the model's first answers."""

    def __init__(self, seconds: float, subject: Subject) -> None:
        self.seconds, self._end = seconds, time.perf_counter() - subject.seconds + seconds
        self._subject, self._reserved = subject, 0.0

    @property
    def for_shadows(self) -> float:
        return min(self._end - time.perf_counter() - self._reserved, self.seconds / 2)

    def affordable_rows(self, costs: Costs | None, seed: int) -> tuple[Ints, list[Finding]]:
        """Fewer people, rather than a weaker attack, where the attacks would take too long."""
        subject, records = self._subject, self._subject.records
        if not records.has_features or isinstance(records.task, Scores):
            return records.ids, []
        modality, each = records.modality, _surrogate_seconds(records)
        each += (
            (len(modality.views[1:2]) + len(modality.distortions)) * subject.seconds / len(records)
        )
        if costs:
            each += _gradient_seconds(costs, len(records))
        for_all, left = each * len(records), self._end - time.perf_counter()
        # All records with few shadows find more than a sample with many.
        seconds = left if for_all < _MOST_WITHOUT_SHADOWS * left else left / 2
        share = max(seconds, _MIN_SAMPLE * _SECONDS) / for_all
        share = max(share, _MIN_SAMPLE / 10 / len(records.people))
        self._reserved = for_all * min(share, 1)
        wanted = 2 * for_all + subject.seconds
        return sample(subject, records.ids, share, wanted, self.seconds, seed)

    def too_short(self, what: str, seconds: float) -> str:
        wanted = math.ceil(max(3 * seconds, self.seconds + 1.5 * (seconds - self.for_shadows)))
        return f"{what} would not fit the time budget. Raise that to {wanted:,} s or more"


def _gradient_seconds(costs: Costs, count: int) -> float:
    within = (_SECONDS_PER_STEP * costs.pairing + _SECONDS_TO_SOLVE) * min(count / _GROUP, 1)
    return costs.tracing + within + _SECONDS_ACROSS * costs.pairing * (count > _GROUP)


def _surrogate_seconds(records: Records) -> float:
    seconds = _SECONDS
    if records.modality.has_columns:
        step = max(len(records) // _ROWS_FOR_WIDTH, 1)
        width = records.modality.embedded_width(records.take(slice(None, None, step)).features)
        seconds += _SECONDS_PER_FURTHER_COLUMN * max(width - _USUAL_COLUMNS, 0)
        if fits_trees(records):
            n_fitted = len(records.classes) - records.task.has_classes
            seconds *= 1 + _PER_FURTHER_CLASS * (n_fitted - 1)
    return seconds


def sample(
    subject: Subject,
    rows: Ints,
    share: float,
    seconds_for_all: float,
    time_budget: float,
    seed: int,
) -> tuple[Ints, list[Finding]]:
    """A share of the people in these rows, with both roles as evenly as they allow."""
    people = People.of(None if (own := subject.records.person) is None else own[rows], len(rows))
    if (size := round(share * len(people))) >= len(people):
        return rows, []
    order = derive_rng(seed, "sample").permutation(len(people))
    is_member = subject.is_member[rows][people.first_rows][order]
    smaller, larger = sorted((order[is_member], order[~is_member]), key=len)
    smaller = smaller[: size // 2]
    kept = np.sort(rows[people.rows_of(np.r_[smaller, larger[: size - len(smaller)]])])
    message = (
        f"To fit the time budget of {time_budget:g} s, a random {len(kept):,} of the "
        f"{len(rows):,} records were audited. With all of them an attack may find more: raise "
        f"the time budget to {math.ceil(seconds_for_all):,} s or more."
    )
    return kept, [{"kind": "sampled", "message": message}]


def affordable_shadows(
    lab: Lab, learner: Learner, plan: ShadowPlan, budget: Budget
) -> tuple[int, str]:
    """Whole groups only, judged by the time that the first shadow takes. If 0, with the reason."""
    if reason := too_few_members(plan):
        return 0, reason
    group, start, available = plan.group_size, time.perf_counter(), budget.for_shadows
    [first] = train_shadows(lab, learner, plan, 1).models
    first.outputs(plan.candidates)
    seconds = time.perf_counter() - start
    each = seconds + _SECONDS_PER_SHADOW * len(plan.candidates)
    count = min(int(max(available, 0) / each), max(MAX_SHADOWS, 2 * group))
    needed = f"one takes {seconds:.2g} s, and the {group} that are needed"
    return count - count % group, f"{budget.too_short(needed, group * each)}, or set n_shadows"


def too_few_members(plan: ShadowPlan) -> str | None:
    if plan.group_size <= MAX_GROUP:
        return None
    return (
        f"the members are so few that it would take {plan.group_size:,} shadows, each trained on "
        f"as many records as the model, to cover all records. Give at most "
        f"{plan.target_size * (MAX_GROUP - 1):,} non-members"
    )
