"""Leakage as the distance between two normal scores, which is steadier than a TPR."""

import numpy as np
from scipy import special

from mia.arrays import Floats
from mia.stats.intervals import Ranking

_FEWEST_FALSE_POSITIVES, _LEVELS, _HIGHEST = 5, 4, 0.5


def separation(members: Floats, others: Floats, level: float) -> float:
    """Averaged over the level and its next doublings."""
    ranking, lowest = Ranking.of(members, others), max(level, _FEWEST_FALSE_POSITIVES / len(others))
    levels = (lowest * 2.0 ** np.arange(_LEVELS)).clip(max=_HIGHEST)
    edge = 0.5 / len(members)
    tprs = np.clip([*map(ranking.tpr, levels)], edge, 1 - edge)
    return float(np.mean(special.ndtri(tprs) - special.ndtri(levels)))


def tpr_at(level: float, separation: float) -> float:
    return float(special.ndtr(special.ndtri(level) + separation))


def provable(limit: float, level: float, n_members: int, n_others: int, errors: float) -> float:
    """The separation that lies so many standard errors of the TPR's estimate below the limit."""

    def variance(rate: float, count: int) -> float:
        return rate * (1 - rate) / count * 2 * np.pi * np.exp(special.ndtri(rate) ** 2)

    error = np.sqrt(variance(level, n_others) + variance(limit, n_members))
    return float(special.ndtri(limit) - special.ndtri(level) - errors * error)
