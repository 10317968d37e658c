import dataclasses
from functools import partial
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from mia.arrays import Floats, Labels, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.needs import Needs
from mia.attacks.ratio import RatioAttack, Share, tuned_on_shadow
from mia.attacks.signals import tempered_log_confidence
from mia.data.records import Records
from mia.lab.handles import signal_of
from mia.lab.shadows import Shadows, with_all_for_none
from mia.settings import Positive, settings
from mia.tasks.base import Task

_PUBLISHED_A = 0.3
_MARGIN = 0.6
_FLOOR = 1e-300
_MAX_VOTERS, _VOTES_PER_CHUNK = 10_000, 1 << 22


class _Confidences(NamedTuple):
    target: Floats  # (views, records)
    shadows: Floats  # (shadows, views, records)
    seen: Mask  # (shadows, records)


@settings
class Rmia(RatioAttack):
    """RMIA (Zarifzadeh et al. 2024, arXiv:2312.03262).

        r(x) = P(x | target) / Pr(x),   score = share of public u with r(x) / r(u) > gamma

    Online, Pr is the mean of the IN and the OUT shadows' means. Offline it is
    ((1 + a) mean_OUT + 1 - a) / 2.
    """

    gamma: Positive = 1.0
    offline_a: Share | None = None  # None: tuned on a shadow
    confidence: Literal["softmax", "taylor"] = "softmax"  # taylor: the paper's, for images
    trim: Annotated[float, Field(ge=0, lt=0.5)] = 0.0  # of the shadows, from each end of a mean

    name: ClassVar[str] = "rmia"

    @property
    def needs(self) -> Needs:
        usual = super().needs
        return (
            usual if self.confidence == "softmax" else dataclasses.replace(usual, outputs="classes")
        )

    def score(self, attacker: Attacker) -> Floats:
        shadows, public = attacker.shadows(self.n_shadows), attacker.public
        if len(self.views(public)) > 1:  # a vote costs candidates times population
            public = public.take(slice(_MAX_VOTERS))
        own, others = (
            self._query(attacker, shadows, part) for part in (attacker.candidates, public)
        )
        usual, population = (self._mean(part.shadows, ~part.seen) for part in (own, others))
        if self.offline:
            a = self._tuned_a(shadows, own) if self.offline_a is None else self.offline_a
            usual, population = _offline(usual, a), _offline(population, a)
        else:
            usual = (usual + self._mean(own.shadows, own.seen)) / 2
        return share_beaten(own.target / usual / self.gamma, others.target / population)

    def _query(self, attacker: Attacker, shadows: Shadows, records: Records) -> _Confidences:
        views = [records.viewed(view) for view in self.views(records)]
        confidence = partial(self._confidence, records.task)
        return _Confidences(
            np.stack([signal_of(attacker.target, view, confidence) for view in views]),
            np.stack([shadows.signals(view, confidence) for view in views], axis=1),
            shadows.trained_on(records),
        )

    def _confidence(self, task: Task, outputs: Floats, labels: Labels) -> Floats:
        if self.confidence == "softmax":
            return np.exp(tempered_log_confidence(task, self.temperature, outputs, labels)).clip(
                min=_FLOOR
            )
        scaled, rows = outputs.astype(np.float64) / self.temperature, np.arange(len(labels))
        # The authors' logits add up to about 0. Far below that, the series turns negative.
        scaled -= scaled.mean(axis=1, keepdims=True)
        scaled[rows, labels] -= _MARGIN
        series = 1 + scaled * (1 + scaled * (1 / 2 + scaled / 6))
        return series[rows, labels] / series.sum(axis=1)

    def _mean(self, confidences: Floats, included: Mask) -> Floats:
        included = with_all_for_none(included)
        keep = included[:, None]
        if self.trim:
            confidences = np.sort(np.where(keep, confidences, np.inf), axis=0)
            count, rank = included.sum(axis=0), np.arange(len(included))[:, None, None]
            cut = (self.trim * count).astype(int)
            keep = (rank >= cut) & (rank < count - cut)
        return confidences.mean(axis=0, where=keep)

    def _tuned_a(self, shadows: Shadows, own: _Confidences) -> float:
        def scores(a: float, rows: slice) -> Floats:
            usual = _offline(self._mean(own.shadows[rows], ~own.seen[rows]), a)
            return (own.shadows[0] / usual).mean(axis=0)

        return tuned_on_shadow(shadows, own.seen, scores, _PUBLISHED_A)


def _offline(outside: Floats, a: float) -> Floats:
    return ((1 + a) * outside + 1 - a) / 2


def share_beaten(ratios: Floats, population: Floats) -> Floats:
    """For each record, the share of the population below it in a majority of the views."""
    n_views, size = population.shape
    if n_views == 1:
        return np.searchsorted(np.sort(population[0]), ratios[0]) / size
    step, shares = max(_VOTES_PER_CHUNK // population.size, 1), []
    for start in range(0, ratios.shape[1], step):
        votes = (ratios[:, start : start + step, None] > population[:, None]).sum(0, dtype=np.uint8)
        shares.append(np.count_nonzero(votes > n_views // 2, axis=1) / size)
    return np.concatenate(shares)
