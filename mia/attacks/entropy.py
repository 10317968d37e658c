import dataclasses
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from mia.arrays import Floats, Labels, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.base import DecidedScores
from mia.attacks.imitation import ImitationAttack
from mia.attacks.needs import Needs
from mia.data.records import Records
from mia.lab.handles import LabModel, signal_of
from mia.settings import settings
from mia.stats.calibration import count_at_least
from mia.tasks.base import Task

_FLOOR = 1e-30  # of a logarithm's argument, as in the authors' code


@settings
class Entropy(ImitationAttack):
    """The metric attacks of Song and Mittal 2021 (arXiv:2003.10595).

        modified    -(1 - p_y) log p_y - sum_{j != y} p_j log(1 - p_j)
        plain       -sum_j p_j log p_j
        confidence  1 - p_y

    A record is a member if its metric is at most its class's threshold, the one with the best
    balanced accuracy on the shadows. The score is the log of the threshold over the metric.
    """

    metric: Literal["modified", "plain", "confidence"] = "modified"

    name: ClassVar[str] = "entropy"

    @property
    def needs(self) -> Needs:
        return dataclasses.replace(super().needs, outputs="probabilities")

    def score(self, attacker: Attacker) -> DecidedScores:
        def observe(model: LabModel, records: Records, *_: Records) -> Floats:
            return signal_of(model, records, partial(self._certainty, records.task))

        values, labels, is_member = self.examples(attacker, observe)
        candidates = attacker.candidates
        labels, own = map(candidates.task.strata, (labels, candidates.labels))
        thresholds = np.full(len(candidates.classes), _best_threshold(values, is_member))
        for label in np.intersect1d(labels[is_member], labels[~is_member]):
            thresholds[label] = _best_threshold(values[labels == label], is_member[labels == label])
        return DecidedScores(observe(attacker.target, candidates) - thresholds[own])

    def _certainty(self, task: Task, outputs: Floats, given: Labels) -> Floats:
        """A multi-label model's metric is the sum of its labels'."""
        logits, labels = task.choices(outputs, given)
        p = special.softmax(logits.astype(np.float64), axis=1)
        is_label = np.arange(p.shape[1]) == labels[:, None]
        doubt = p.sum(axis=1, where=~is_label)  # 1 - p_y, which would round to 0
        if self.metric == "plain":
            doubt = special.entr(p).sum(axis=1)
        elif self.metric == "modified":
            wrong = np.where(is_label, doubt[:, None], p)  # each class's distance from the truth
            doubt = -(wrong * np.log(np.where(is_label, p, 1 - p).clip(min=_FLOOR))).sum(axis=1)
        return -np.log(doubt.reshape(len(given), -1).sum(axis=1).clip(min=1e-300))


def _best_threshold(values: Floats, is_member: Mask) -> float:
    """The first of the values at which `value >= threshold` has the best balanced accuracy."""
    members, nonmembers = values[is_member], values[~is_member]
    # In integers, so that equal accuracies are equal.
    gain = count_at_least(members, values) * len(nonmembers)
    gain -= count_at_least(nonmembers, values) * len(members)
    return float(values[np.argmax(gain)])
