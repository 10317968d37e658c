import dataclasses
from dataclasses import field
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from mia.arrays import Floats, Ints
from mia.attacks.attacker import Attacker
from mia.attacks.base import DecidedScores
from mia.attacks.imitation import MAX_UNSEEN, ImitationAttack
from mia.attacks.needs import Needs
from mia.attacks.regressors.membership import AttackNetwork
from mia.data.records import Records, membership_records
from mia.errors import InputError
from mia.lab.handles import LabModel, signal_of
from mia.models.boosting import CatBoost
from mia.runtime.hardware import Hardware
from mia.settings import Count, NonNegative, settings
from mia.stats.calibration import count_above, count_at_least
from mia.tasks.confidence import hinge, log_odds
from mia.training.base import Learner

_HIDDEN = {"large": (512, 256, 128), "medium": (128, 64), "small": (128,)}
_RANKS = 32  # of the sorted outputs, at most


@settings
class Classifier(ImitationAttack):
    """A classifier of answers into members' and non-members' (Shokri et al. 2017).

    It trains on the shadows' answers, and its score is the log-odds of membership. The networks
    are Xie and Pei's, on sorted probabilities. `trees` reads their logarithms, where a defense
    that moves the large probabilities leaves the small ones as they were.
    """

    network: Literal["trees", "large", "medium", "small", "resnet18"] = "trees"
    use_label: bool | None = None  # None: with `trees`, but not with the paper's networks
    # For the networks.
    epochs: Count = 400
    pgd_radius: NonNegative = 0.0
    non_local: bool = False
    hardware: Hardware = field(default=Hardware(), compare=False)

    name: ClassVar[str] = "classifier"

    def __post_init__(self) -> None:
        if self.network == "trees" and (self.pgd_radius or self.non_local or self.epochs != 400):
            raise InputError(
                "epochs, pgd_radius and non_local need a network: attack.network=large."
            )
        if self.network == "resnet18" and self.non_local:
            raise InputError("attack.non_local goes with attack.network=large|medium|small.")

    @property
    def needs(self) -> Needs:
        return dataclasses.replace(
            super().needs,
            outputs="any" if self.network == "trees" and self.use_label is not False else "classes",
        )

    @property
    def learner(self) -> Learner:
        if self.network == "trees":
            return CatBoost(iterations=200, depth=4, learning_rate=0.08, hardware=self.hardware)
        return AttackNetwork(
            hidden=_HIDDEN.get(self.network, ()),
            epochs=self.epochs,
            pgd_radius=self.pgd_radius,
            non_local=self.non_local,
            resnet=self.network == "resnet18",
            hardware=self.hardware,
        )

    def score(self, attacker: Attacker) -> DecidedScores:
        values, _, is_member = self.examples(attacker, self._observe)
        model = attacker.fit(self.learner, membership_records(values, is_member))
        unseen = attacker.public.take(slice(MAX_UNSEEN))
        observed = self._observe(attacker.target, attacker.candidates, unseen)
        logits = model.logits(membership_records(observed))
        return DecidedScores(logits[:, 1] - logits[:, 0])

    def _observe(self, model: LabModel, records: Records, unseen: Records) -> Floats:
        if self.network == "trees":
            # Each defense moves its answers to a boundary of its own. Measured from the model's
            # own non-members, a rule learnt on the shadows carries over to the target.
            features = self._features if records.task.has_classes else records.task.summary
            values, usual = (signal_of(model, each, features) for each in (records, unseen))
            return np.column_stack(list(map(_place_among, values.T, usual.T)))
        probabilities = model.probabilities(records)
        own = [probabilities[np.arange(len(records)), records.labels]] if self.use_label else []
        return np.column_stack([-np.sort(-probabilities), *own])

    def _features(self, logits: Floats, labels: Ints) -> Floats:
        logs = special.log_softmax(logits.astype(np.float64), axis=1)
        ranked = -np.sort(-logs)
        top, centre = ranked[:, :_RANKS], np.median(ranked, axis=1, keepdims=True)
        columns = [top, top[:, :-1] - top[:, 1:], top - centre, ranked.std(axis=1)]
        if self.use_label is not False:
            own = logs[np.arange(len(labels)), labels, None]
            rank = (logs > own).sum(axis=1)
            columns += [log_odds(logs, labels), hinge(logs, labels), own - centre, rank]
        return np.column_stack(columns).astype(np.float32)


def _place_among(values: Floats, usual: Floats) -> Floats:
    """The share of `usual` below each value, continued past both ends so that extremes differ."""
    above = (count_above(usual, values) + count_at_least(usual, values)) / (2 * len(usual))
    overshoot = (values - values.clip(usual.min(), usual.max())) / (usual.std() or 1)
    return (1 - above + overshoot).astype(np.float32)
