"""The ROC curve. Tied scores move together, so their order never matters."""

from dataclasses import dataclass

import numpy as np

from mia.arrays import Floats
from mia.stats.calibration import count_above, count_at_least


@dataclass(frozen=True)
class Roc:
    """The rates of `score > t` for every distinct t, from (0, 0) to (1, 1)."""

    fpr: Floats
    tpr: Floats

    @classmethod
    def of(cls, members: Floats, nonmembers: Floats) -> "Roc":
        thresholds = np.r_[np.unique(np.r_[members, nonmembers])[::-1], -np.inf]
        return cls(
            fpr=count_above(nonmembers, thresholds) / len(nonmembers),
            tpr=count_above(members, thresholds) / len(members),
        )

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.tpr, self.fpr))

    def best_within(self, level: float) -> tuple[float, float]:
        """(TPR, FPR) of the last point with FPR <= level. Nothing is interpolated."""
        point = np.searchsorted(self.fpr, level, side="right") - 1
        return float(self.tpr[point]), float(self.fpr[point])


def best_threshold(candidates: Floats, calibration: Floats) -> float:
    """For balanced accuracy, chosen without knowing who is a member.

    It maximises the share of all candidates that reach it minus the share of calibration
    records that do. In expectation that gap is proportional to TPR - FPR.
    """
    thresholds = np.unique(candidates)
    gap = count_at_least(candidates, thresholds) / len(candidates)
    gap -= count_at_least(calibration, thresholds) / len(calibration)
    return float(thresholds[np.argmax(gap)])


def accuracy_at(threshold: float, members: Floats, nonmembers: Floats) -> float:
    return float(np.mean(members >= threshold) + np.mean(nonmembers < threshold)) / 2
