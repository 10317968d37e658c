"""All that an attack may see."""

from collections.abc import Callable
from dataclasses import dataclass

from mia.arrays import Floats
from mia.attacks.signals import SIGNALS, SignalName
from mia.data.records import Records
from mia.lab.shadows import Shadows
from mia.models.base import Model
from mia.models.regression import FittedRegressor, RegressionTask, Regressor


@dataclass(frozen=True, kw_only=True)
class Attacker:
    """Nothing here tells which candidates are members."""

    target: Model
    candidates: Records  # members, non-members and calibration records, shuffled and renumbered
    public: Records  # known non-members in random order, to fit and tune on
    held_out: Records  # more of them, only to report the loss of an attack's thresholds
    fpr: Floats  # the levels to give thresholds for
    seed: int
    shadows: Callable[[int], Shadows]  # the first n of the pool
    regress: Callable[[Regressor, RegressionTask, int], FittedRegressor]  # with n search trials

    def signal(self, records: Records, name: SignalName = "hinge") -> Floats:
        """The target's confidence in each record's label."""
        return SIGNALS[name](self.target.logits(records), records.labels)
