"""How many records and shadows an audit's time affords. Half of it goes to each."""

import math
import time

import numpy as np

from mia.analysis.summary import Finding
from mia.arrays import Ints
from mia.attacks.surrogate.neighbours import MAX_TREE_OUTPUTS
from mia.audits.subject import Subject
from mia.lab.lab import Lab
from mia.lab.shadows import MAX_GROUP, ShadowPlan, train_shadows
from mia.runtime.seeds import derive_rng
from mia.stats.people import People
from mia.tasks.scores import Scores
from mia.training.base import Learner

MAX_SHADOWS = 16  # or two groups of them, if those are more
# The surrogate's seconds for each record, on two cores.
_SECONDS, _USUAL_COLUMNS, _SECONDS_PER_FURTHER_COLUMN = 0.0006, 64, 0.0000015
_PER_FURTHER_CLASS = 0.7  # of that, as far as trees are fitted for each
_MIN_SAMPLE = 5000  # records of the usual width
_ROWS_FOR_WIDTH = 2000


def affordable_rows(subject: Subject, time_budget: float, seed: int) -> tuple[Ints, list[Finding]]:
    """Fewer people, rather than a weaker attack, where the surrogate would take too long."""
    records = subject.records
    if not records.has_features or isinstance(records.task, Scores):
        return records.ids, []
    seconds = _SECONDS
    if records.modality.has_columns:
        step = max(len(records) // _ROWS_FOR_WIDTH, 1)
        width = records.modality.embedded_width(records.take(slice(None, None, step)).features)
        seconds += _SECONDS_PER_FURTHER_COLUMN * max(width - _USUAL_COLUMNS, 0)
        if len(records.classes) <= MAX_TREE_OUTPUTS:
            n_fitted = len(records.classes) - records.task.has_classes
            seconds *= 1 + _PER_FURTHER_CLASS * (n_fitted - 1)
    share = max(time_budget / 2, _MIN_SAMPLE * _SECONDS) / (seconds * len(records))
    share = max(share, _MIN_SAMPLE / 10 / len(records.people))
    return sample(subject, records.ids, share, 2 * seconds * len(records), time_budget, seed)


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
    lab: Lab, learner: Learner, plan: ShadowPlan, time_budget: float
) -> tuple[int, str]:
    """Whole groups only, judged by the time that the first shadow takes. If 0, with the reason."""
    group = plan.group_size
    if group > MAX_GROUP:
        most = plan.target_size * (MAX_GROUP - 1)
        return 0, (
            f"the members are so few that it would take {group:,} shadows, each trained on as "
            f"many records as the model, to cover all records. Give at most {most:,} non-members"
        )
    start = time.perf_counter()
    train_shadows(lab, learner, plan, 1)
    seconds = time.perf_counter() - start
    count = min(int(time_budget / 2 / seconds), max(MAX_SHADOWS, 2 * group))
    return count - count % group, (
        f"one takes {seconds:.2g} s, and the {group} that are needed would not fit the time "
        f"budget. Raise that to {math.ceil(3 * group * seconds):,} s or more, or set n_shadows"
    )
