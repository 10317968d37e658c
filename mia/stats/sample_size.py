"""How many records would tell a TPR from a limit."""

import math

from scipy import special

_MARGIN = 1.96 + 1.28  # standard errors: a 95% interval then decides nine times in ten


def records_to_decide(
    tpr: float, level: float, limit: float, n_members: int
) -> tuple[int, int] | None:
    """Members and non-members, if the true TPR is `tpr` and the scores are normal.

    The members stay as many as they are wherever non-members alone can decide. None if the TPR
    is too close to the limit.
    """
    allowed = (abs(tpr - limit) / _MARGIN) ** 2
    if allowed < (0.02 * limit / _MARGIN) ** 2:
        return None
    at = (tpr + limit) / 2
    slope = math.exp((special.ndtri(level) ** 2 - special.ndtri(at) ** 2) / 2)  # of the ROC
    from_members, from_threshold = at * (1 - at), slope**2 * level * (1 - level)
    if from_members / n_members > 0.8 * allowed:
        n_members = math.ceil(2 * from_members / allowed)
    return n_members, math.ceil(from_threshold / (allowed - from_members / n_members))


def tpr_from_auc(auc: float, level: float) -> float:
    """If the scores are normal, with equal spreads."""
    return float(special.ndtr(2**0.5 * special.ndtri(auc) + special.ndtri(level)))
