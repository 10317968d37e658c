"""An interval for the TPR at a fixed FPR that includes the noise of the threshold."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from mia.arrays import Floats, Ints
from mia.stats.calibration import count_above

_TAIL, _HIGHEST_LEVEL = 0.025, 0.5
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

    @property
    def n_calibration(self) -> int:
        return len(self.above) - 2

    def tpr(self, level: float) -> float:
        return float(self.above[int(level * (self.n_calibration + 1))] / self.above[-1])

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
        """At 95% confidence. Where few records leave a lower end of 0, it is a scaled one."""
        low = self.lower(level, _TAIL)
        if (1 - level) ** self.n_calibration >= _TAIL:
            tried = levels_tried(level, self.n_calibration, _TAIL).items()
            scaled = max((self.lower(at, part) * level / at for at, part in tried), default=0.0)
            low = min(scaled, self.tpr(level))
        return low, self.upper(level, _TAIL)

    def _mixture(self, level: float) -> tuple[Ints, Floats]:
        """The chance that K is at least each edge, and below the next."""
        n = self.n_calibration
        reach = 8 * (n * level) ** 0.5 + 20  # more is negligible
        first, last = max(int(n * level - reach), 0), min(int(n * level + reach), n)
        edges = np.r_[np.arange(first, last + 1, (last - first) // _MAX_TERMS + 1), last + 1]
        return edges, np.diff(special.bdtr(edges[1:] - 1, n, level), prepend=0)


def tpr_interval(members: Floats, calibration: Floats, level: float) -> tuple[float, float]:
    return Ranking.of(members, calibration).interval(level)


def levels_tried(level: float, n_calibration: int, tail: float) -> dict[float, float]:
    """The level and its doublings, each with its part of `tail`. No score has a say in them.

    An attacker who flags a random share a / b of the records that stand out at an FPR of b has an
    FPR of a, and that share of the TPR. So a bound at a higher level, scaled down, holds too.

    Levels whose bound would be 0 whatever the scores are left out. The lowest of the others is
    usually the best, and gets half of the tail.
    """
    ladder = level * 2.0 ** np.arange(max(int(np.log2(_HIGHEST_LEVEL / level)), 0) + 1)
    # With the chance (1 - level)^n, no calibration score lies above the threshold.
    usable = ladder[(1 - ladder) ** n_calibration < tail / 4].tolist()
    if len(usable) < 2:
        return dict.fromkeys(usable, tail)
    return {usable[0]: tail / 2} | dict.fromkeys(usable[1:], tail / 2 / (len(usable) - 1))


def _lower_bound(successes: Ints, trials: int, weights: Floats, tail: float) -> float:
    """The rate at which P(Binomial(trials, rate) >= successes), averaged, equals `tail`."""

    def excess(rate: float) -> float:
        return float(weights @ special.bdtrc(successes - 1, trials, rate)) - tail

    return 0.0 if excess(0) >= 0 else float(optimize.brentq(excess, 0, 1))
