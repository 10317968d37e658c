"""Means over seeds, with 95% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from mia.stats.binomial import clopper_pearson

_TAIL = 0.025


class Estimate(NamedTuple):
    mean: float
    low: float | None = None
    high: float | None = None


def mean_of(values: Sequence[float], most: float = 1.0, least: float = 0.0) -> Estimate:
    """Student's interval, cut to [least, most]. One value has none."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean)
    margin = _margin(values)
    return Estimate(mean, max(mean - margin, least), min(mean + margin, most))


def deviation_of(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def mean_gain(gains: Sequence[float], step: float = 0.0) -> tuple[Estimate, float | None]:
    """The paired t-test: its interval and two-sided p-value.

    Rates move in `step`s, so equal gains are taken to vary by that much.
    """
    mean, n = float(np.mean(gains)), len(gains)
    if not (deviation := n > 1 and max(float(np.std(gains, ddof=1)), step)):
        return Estimate(mean), None
    error = deviation / math.sqrt(n)
    margin = float(special.stdtrit(n - 1, 1 - _TAIL)) * error
    p_value = float(2 * special.stdtr(n - 1, -abs(mean) / error))
    return Estimate(mean, max(mean - margin, -1.0), min(mean + margin, 1.0)), p_value


def mean_rate(rates: Sequence[float], n_records: int) -> Estimate:
    """As `mean_of`, but never surer than the counts allow: a few seeds often agree by chance."""
    mean, low, high = mean_of(rates)
    if low is None or high is None:
        return Estimate(mean)
    trials = n_records * len(rates)
    least, most = clopper_pearson(round(mean * trials), trials, _TAIL)
    return Estimate(mean, min(low, least), max(high, most))


def mean_precision(
    tprs: Sequence[float], fprs: Sequence[float], n_members: int, n_nonmembers: int
) -> Estimate | None:
    """TPR / (TPR + FPR) of the mean rates, since a seed that flags nobody has none of its own.

    The interval spans two: the exact one for the members' share of all flagged records, and
    Student's for log(TPR / FPR), linearised.
    """
    tpr, fpr = float(np.mean(tprs)), float(np.mean(fprs))
    if not tpr + fpr:
        return None
    true, false = round(sum(tprs) * n_members), round(sum(fprs) * n_nonmembers)
    shares = np.array(clopper_pearson(true, true + false, _TAIL))
    log_odds = list(special.logit(shares) + math.log(n_nonmembers / n_members))
    if tpr and fpr and len(tprs) > 1:
        margin = _margin(list(np.divide(tprs, tpr) - np.divide(fprs, fpr)))
        log_odds += [math.log(tpr / fpr) - margin, math.log(tpr / fpr) + margin]
    ends = special.expit(log_odds)
    return Estimate(tpr / (tpr + fpr), float(ends.min()), float(ends.max()))


def _margin(values: Sequence[float]) -> float:
    n = len(values)
    return float(special.stdtrit(n - 1, 1 - _TAIL) * np.std(values, ddof=1) / math.sqrt(n))
