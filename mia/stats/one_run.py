"""A lower bound on epsilon from one training run, in which each canary was included by a fair coin.

Steinke, Nasr and Jagielski 2023, arXiv:2305.08846, Cor. 5.4.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from mia.arrays import Floats, Mask


def p_value(epsilon: float, canaries: int, guesses: int, right: int, delta: float) -> float:
    """The chance of so many right guesses under (epsilon, delta)-private training, at most."""
    tails = special.bdtrc(np.arange(right, -1, -1) - 1, guesses, special.expit(epsilon))
    steepest = ((tails[1:] - tails[0]) / np.arange(1, right + 1)).max(initial=0)
    return min(float(tails[0] + 2 * canaries * delta * steepest), 1.0)


def lower_bound(canaries: int, guesses: int, right: int, delta: float, alpha: float) -> float:
    """The largest epsilon that is rejected, for a number of guesses that was fixed in advance.

    Example:
        >>> round(lower_bound(100, 100, 75, delta=0, alpha=0.05), 3)
        0.702
    """

    def excess(epsilon: float) -> float:
        return p_value(epsilon, canaries, guesses, right, delta) - alpha

    return 0.0 if excess(0) >= 0 else optimize.brentq(excess, 0, np.log(guesses / alpha) + 1)


class Guesses(NamedTuple):
    bound: float
    made: int
    right: int


# Shares of the canaries that are guessed in and out, each with its share of alpha. Under Gaussian
# noise only the far ends are telling, and under randomised response all guesses are.
_PLANS = {(0.05, 0.05): 0.6, (0.05, 0.0): 0.2, (0.25, 0.25): 0.1, (0.5, 0.5): 0.1}


def best_guesses(scores: Sequence[Floats], included: Mask, delta: float, alpha: float) -> Guesses:
    """Corrected for the choice of an attack's scores and of a plan. No score may know a coin.

    Ties are broken by the canaries' order, which must not depend on the coins either.
    """
    n, tried = len(included), []
    for own in scores:
        ranked = included[np.argsort(own, kind="stable")]
        for shares, weight in _PLANS.items():
            high, low = (int(share * n) for share in shares)
            right = int(ranked[n - high :].sum() + (~ranked[:low]).sum())
            bound = lower_bound(n, high + low, right, delta, alpha * weight / len(scores))
            tried.append(Guesses(bound, high + low, right))
    return max(tried, key=lambda each: each.bound)
