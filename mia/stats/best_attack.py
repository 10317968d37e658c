"""Bounds on the TPR of the best of several attacks, for an attacker who may toss coins.

An attacker who flags a random share a / b of the records that stand out at an FPR of b has an
FPR of a, and that share of the TPR. So a bound at a higher level, scaled down, holds at the lower
one, where few non-members would leave a bound of 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mia.arrays import Floats
from mia.stats.intervals import Ranking

_HIGHEST_LEVEL = 0.5


class LowerBound(NamedTuple):
    value: float  # at the level that was asked for
    attack: int  # whose scores prove it
    level: float  # at which they do


def without_ties(scores: Floats, rng: np.random.Generator) -> Floats:
    """Ranks, with ties broken by chance.

    Ties count against the attack in the tables. A model that gives all members and a few
    non-members one top score would pass on that alone.
    """
    shuffled, ranks = rng.permutation(len(scores)), np.empty(len(scores))
    ranks[shuffled[np.argsort(scores[shuffled], kind="stable")]] = np.arange(len(scores))
    return ranks


def levels_tried(level: float, n_calibration: int, tail: float) -> dict[float, float]:
    """The level and its doublings, each with its part of `tail`. No score has a say in them.

    Levels whose bound would be 0 whatever the scores are left out. The lowest of the others is
    usually the best, and gets half of the tail.
    """
    ladder = level * 2.0 ** np.arange(max(int(np.log2(_HIGHEST_LEVEL / level)), 0) + 1)
    # With the chance (1 - level)^n, no calibration score lies above the threshold.
    usable = ladder[(1 - ladder) ** n_calibration < tail / 4].tolist()
    if len(usable) < 2:
        return dict.fromkeys(usable, tail)
    return {usable[0]: tail / 2} | dict.fromkeys(usable[1:], tail / 2 / (len(usable) - 1))


def lower_bound(rankings: Sequence[Ranking], level: float, tail: float) -> LowerBound:
    """It is above the truth with a chance of at most `tail`, over all attacks and levels."""
    tried = levels_tried(level, len(rankings[0].above) - 2, tail / len(rankings))
    best = LowerBound(0.0, 0, level)
    for at, part in tried.items():
        for attack, ranking in enumerate(rankings):
            if ranking.tpr(at) * level / at > best.value:  # or its bound cannot be the best
                best = max(best, LowerBound(ranking.lower(at, part) * level / at, attack, at))
    return best


def upper_bound(rankings: Sequence[Ranking], level: float, tail: float) -> float:
    """It needs no correction: the largest bound is too low only if the best attack's is."""
    best = max(ranking.upper(level, tail) for ranking in rankings)
    for at in levels_tried(level, len(rankings[0].above) - 2, tail / len(rankings)):
        if level / at > best:
            best = max(best, *(ranking.upper(at, tail) * level / at for ranking in rankings))
    return best
