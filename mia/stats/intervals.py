"""An interval for the TPR at a fixed FPR that includes the noise of the threshold."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from mia.arrays import Floats, Ints
from mia.stats.calibration import count_above

_MAX_TERMS = 400  # of the mixture; beyond that, neighbouring terms take the worst among them


@dataclass(frozen=True)
class Ranking:
    """Bounds on P(member score > t), where t is the non-members' true 1 - level quantile.

    K ~ Binomial(n, level) calibration scores lie above t, so t is between the K-th and the
    (K+1)-th largest. Each such threshold leaves a binomial count of members above it. The
    bounds are quantiles of the Clopper-Pearson distributions of those counts, mixed over K:
    the higher threshold gives the lower bound, and the lower one the upper bound.
    """

    above: Ints  # members above the k-th largest calibration score, for k from 0 to n + 1

    @classmethod
    def of(cls, members: Floats, calibration: Floats) -> "Ranking":
        return cls(count_above(members, np.r_[np.inf, np.sort(calibration)[::-1], -np.inf]))

    @classmethod
    def perfect(cls, n_members: int, n_calibration: int) -> "Ranking":
        return cls(np.r_[0, np.full(n_calibration + 1, n_members)])

    def tpr(self, level: float) -> float:
        return float(self.above[int(level * (len(self.above) - 1))] / self.above[-1])

    def lower(self, level: float, tail: float) -> float:
        """It is above the truth with a chance of at most `tail`."""
        edges, weights = self._mixture(level)
        return _lower_bound(self.above[edges[:-1]], self.above[-1], weights, tail)

    def upper(self, level: float, tail: float) -> float:
        edges, weights = self._mixture(level)
        return 1 - _lower_bound(
            self.above[-1] - self.above[edges[1:]], self.above[-1], weights, tail
        )

    def interval(self, level: float) -> tuple[float, float]:
        """At 95% confidence."""
        return self.lower(level, 0.025), self.upper(level, 0.025)

    def _mixture(self, level: float) -> tuple[Ints, Floats]:
        """The chance that K is at least each edge, and below the next."""
        n = len(self.above) - 2
        reach = 8 * (n * level) ** 0.5 + 20  # more is negligible
        first, last = max(int(n * level - reach), 0), min(int(n * level + reach), n)
        edges = np.r_[np.arange(first, last + 1, (last - first) // _MAX_TERMS + 1), last + 1]
        return edges, np.diff(special.bdtr(edges[1:] - 1, n, level), prepend=0)


def tpr_interval(members: Floats, calibration: Floats, level: float) -> tuple[float, float]:
    return Ranking.of(members, calibration).interval(level)


def _lower_bound(successes: Ints, trials: int, weights: Floats, tail: float) -> float:
    """The rate at which P(Binomial(trials, rate) >= successes), averaged, equals `tail`."""

    def excess(rate: float) -> float:
        return float(weights @ special.bdtrc(successes - 1, trials, rate)) - tail

    return 0.0 if excess(0) >= 0 else float(optimize.brentq(excess, 0, 1))
