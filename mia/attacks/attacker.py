"""All that an attack may see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mia.arrays import Floats, Ints
from mia.attacks.regressors.backbones import Backbone
from mia.data.modalities.images import VIEWS, View
from mia.data.records import Records, digest
from mia.lab.handles import LabModel, signal_of
from mia.lab.shadows import Shadows
from mia.tasks.base import SignalName
from mia.training.base import Learner
from mia.training.regression import FittedRegressor, OnFeatures, Regressor, SignalData
from mia.training.weights import Weights


@dataclass(frozen=True, kw_only=True)
class Attacker:
    """Nothing here tells which candidates are members."""

    target: LabModel  # an Oracle, which answers, and shows its weights if `needs` asks
    candidates: Records  # members, non-members and calibration records, shuffled and renumbered
    public: Records  # known non-members in random order, to fit and tune on
    held_out: Records  # more of them, only to report the loss of an attack's thresholds
    fpr: Floats  # the levels to give thresholds for
    seed: int
    shadows: Callable[[int], Shadows]  # the first n of the pool
    public_shadows: Callable[[int], Shadows]  # n others, each on half of all the public records
    fit: Callable[[Learner, Records], LabModel]  # a model of the attack's own
    # With n search trials.
    regress: Callable[[Regressor | OnFeatures, SignalData, int], FittedRegressor]
    backbone: Callable[[Backbone], LabModel]  # its `predict` gives the features of images
    # A cached array, by a fingerprint of all that it is computed from.
    remember: Callable[[str, Callable[[], Floats]], Floats]

    def by_id(self) -> tuple[Records, Ints]:
        """The candidates and the public records, with their places in those two together.

        An audit's folds split the same records anew. In this order they share what is cached.
        """
        records = Records.concatenate([self.candidates, self.public])
        order = np.argsort(records.ids)
        return records.take(order), order

    def from_file(self, name: str, read: Callable[[Weights, Records], Floats]) -> Floats:
        """Rows for the candidates, then the public records, read once for all folds and attacks."""
        (records, order), weights = self.by_id(), self.target.weights()
        key = file_key(name, weights, records)
        return self.remember(key, lambda: read(weights, records))[np.argsort(order)]

    def signals(self) -> Floats:
        """Of the candidates, then of the public records."""
        return np.concatenate([self.signal(self.candidates), self.signal(self.public)])

    def signal(
        self, records: Records, name: SignalName = "hinge", views: Sequence[View] = VIEWS[:1]
    ) -> Floats:
        """The target's confidence in each record's label, averaged over the views of an image."""
        signal = records.task.signal_named(name)
        each = [signal_of(self.target, records.viewed(view), signal) for view in views]
        return np.mean(each, axis=0)


def file_key(name: str, weights: Weights, records: Records) -> str:
    return digest(name, weights.key, records.fingerprint, records.ids)
