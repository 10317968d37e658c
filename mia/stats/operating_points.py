"""The three ways to choose a threshold. Each gives None where the records are too few."""

from typing import NotRequired, TypedDict

from mia.arrays import Floats, Mask
from mia.stats.calibration import records_needed
from mia.stats.roc import Roc
from mia.stats.roles import Roles


class Point(TypedDict):
    tpr: float
    fpr: float
    precision: float | None
    tpr_interval: NotRequired[list[float]]  # of a calibrated point


def calibrated_point(p_values: Floats, roles: Roles, level: float) -> Point | None:
    """Flag p <= level. No non-member takes part in setting its own threshold."""
    if not roles.supports(level):
        return None
    (low, high), flagged = roles.ranking(p_values).interval(level), p_values <= level
    point = rates(flagged[roles.member], flagged[roles.nonmember])
    point["tpr_interval"] = [min(low, point["tpr"]), high]
    return point


def roc_point(roc: Roc, n_nonmembers: int, level: float) -> Point | None:
    """The threshold is picked on the evaluation's own non-members, as papers do."""
    return _point(*roc.best_within(level)) if n_nonmembers >= records_needed(level) else None


def native_point(members_flagged: Mask, nonmembers_flagged: Mask, level: float) -> Point | None:
    """An attack's own decisions, with the FPR that they really had."""
    if len(nonmembers_flagged) < records_needed(level):
        return None
    return rates(members_flagged, nonmembers_flagged)


def rates(members_flagged: Mask, nonmembers_flagged: Mask) -> Point:
    return _point(float(members_flagged.mean()), float(nonmembers_flagged.mean()))


def _point(tpr: float, fpr: float) -> Point:
    return {"tpr": tpr, "fpr": fpr, "precision": tpr / (tpr + fpr) if tpr + fpr else None}
