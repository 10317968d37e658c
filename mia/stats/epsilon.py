"""A lower bound on a model's epsilon, from an attack's true and false positives.

An (epsilon, delta)-private model holds every attack to TPR <= exp(epsilon) FPR + delta, and to
the same for the negatives (Kairouz et al. 2015, arXiv:1311.0776, Thm. 2.1).
"""

import numpy as np

from mia.arrays import Mask
from mia.stats.binomial import clopper_pearson


def epsilon_lower_bound(
    members_flagged: Mask, nonmembers_flagged: Mask, *, alpha: float, delta: float
) -> float:
    """At confidence 1 - alpha, from Clopper-Pearson bounds on both rates.

    The threshold must be set in advance. For K thresholds or attacks, pass alpha / K.
    """
    tpr, tnr = _lower_rate(members_flagged, alpha / 2), _lower_rate(~nonmembers_flagged, alpha / 2)
    return float(np.log(max(1, (tpr - delta) / (1 - tnr), (tnr - delta) / (1 - tpr))))


def _lower_rate(successes: Mask, tail: float) -> float:
    return clopper_pearson(int(np.count_nonzero(successes)), len(successes), tail)[0]
