"""P-values from calibration records: non-members that the attack cannot tell from the others."""

import math

import numpy as np

from mia.arrays import Floats, Ints


def count_at_least(sample: Floats, thresholds: Floats) -> Ints:
    order = np.argsort(thresholds)  # looked up in order, a million take a third of the time
    counts = np.empty(len(order), np.int64)
    counts[order] = len(sample) - np.searchsorted(np.sort(sample), thresholds[order], side="left")
    return counts


def count_above(sample: Floats, thresholds: Floats) -> Ints:
    return len(sample) - np.searchsorted(np.sort(sample), thresholds, side="right")


def p_values(scores: Floats, calibration: Floats) -> Floats:
    """p = (1 + #{calibration >= s}) / (1 + n). Ties count against the attack.

    For a non-member, P(p <= alpha) <= alpha over random splits, whatever made the scores.
    """
    return (1 + count_at_least(calibration, scores)) / (1 + len(calibration))


def leave_one_out_p_values(calibration: Floats) -> Floats:
    """The p-value of each calibration record among the others."""
    return count_at_least(calibration, calibration) / len(calibration)


def upper_quantile(sample: Floats, fpr: Floats) -> Floats:
    """The value of rank (n + 1)(1 - fpr), which a fresh draw exceeds with probability `fpr`."""
    return np.quantile(sample, 1 - fpr, method="weibull")


def records_needed(level: float) -> int:
    """The fewest calibration records whose smallest p-value, 1 / (1 + n), reaches `level`."""
    # Tested in the arithmetic of `p_values`: 1 / level itself may round either way.
    needed = max(math.floor(1 / level) - 1, 1)
    return needed if 1 / (1 + needed) <= level else needed + 1
