"""Bounds on the TPR of the best of several attacks, for an attacker who may toss coins."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mia.arrays import Floats
from mia.stats.intervals import Ranking, levels_tried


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


def lower_bound(rankings: Sequence[Ranking], level: float, tail: float) -> LowerBound:
    """It is above the truth with a chance of at most `tail`, over all attacks and levels."""
    tried = levels_tried(level, rankings[0].n_calibration, tail / len(rankings))
    best = LowerBound(0.0, 0, level)
    for at, part in tried.items():
        for attack, ranking in enumerate(rankings):
            if ranking.tpr(at) * level / at > best.value:  # or its bound cannot be the best
                best = max(best, LowerBound(ranking.lower(at, part) * level / at, attack, at))
    return best


def upper_bound(rankings: Sequence[Ranking], level: float, tail: float) -> float:
    """It needs no correction: the largest bound is too low only if the best attack's is."""
    best = max(ranking.upper(level, tail) for ranking in rankings)
    for at in levels_tried(level, rankings[0].n_calibration, tail / len(rankings)):
        if level / at > best:
            best = max(best, *(ranking.upper(at, tail) * level / at for ranking in rankings))
    return best
