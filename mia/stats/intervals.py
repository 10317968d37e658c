"""An interval for the TPR at a fixed FPR that includes the noise of the threshold."""

import numpy as np
from scipy import optimize, special

from mia.arrays import Floats, Ints
from mia.stats.calibration import count_above

_NEGLIGIBLE = 1e-12


def tpr_interval(
    members: Floats, calibration: Floats, level: float, *, confidence: float = 0.95
) -> tuple[float, float]:
    """Bounds on P(member score > t), where t is the non-members' true 1 - level quantile.

    K ~ Binomial(n, level) calibration scores lie above t, so t is between the K-th and the
    (K+1)-th largest. Each such threshold leaves a binomial count of members above it. The
    bounds are quantiles of the Clopper-Pearson distributions of those counts, mixed over K:
    the higher threshold gives the lower bound, and the lower one the upper bound.
    """
    n = len(calibration)
    most = min(int(n * level + 10 * (n * level) ** 0.5) + 30, n)  # more is negligible
    weights = np.diff(special.bdtr(np.arange(most + 1), n, level), prepend=0)
    k = np.flatnonzero(weights > _NEGLIGIBLE)
    largest = np.r_[np.inf, np.sort(calibration)[::-1], -np.inf]
    tail = (1 - confidence) / 2
    hits = count_above(members, largest[k])
    misses = len(members) - count_above(members, largest[k + 1])
    return (
        _lower_bound(hits, len(members), weights[k], tail),
        1 - _lower_bound(misses, len(members), weights[k], tail),
    )


def _lower_bound(successes: Ints, trials: int, weights: Floats, tail: float) -> float:
    """The rate at which P(Binomial(trials, rate) >= successes), averaged, equals `tail`."""

    def excess(rate: float) -> float:
        return float(weights @ special.bdtrc(successes - 1, trials, rate)) - tail

    return 0.0 if excess(0) >= 0 else float(optimize.brentq(excess, 0, 1))
