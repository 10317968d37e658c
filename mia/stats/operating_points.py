"""The three ways to choose a threshold. Each gives None where the records are too few."""

from typing import Any

import numpy as np

from mia.arrays import Floats, Mask
from mia.stats.calibration import p_values, records_needed
from mia.stats.intervals import tpr_interval
from mia.stats.roc import Roc

Point = dict[str, Any]


def calibrated_point(
    members: Floats, nonmembers: Floats, calibration: Floats, level: float
) -> Point | None:
    """Flag p <= level. The FPR is measured on non-members that did not set the threshold."""
    if len(calibration) < records_needed(level):
        return None
    tpr = np.mean(p_values(members, calibration) <= level)
    fpr = np.mean(p_values(nonmembers, calibration) <= level)
    interval = tpr_interval(members, calibration, level)
    return _point(float(tpr), float(fpr)) | {"tpr_interval": list(interval)}


def roc_point(roc: Roc, n_nonmembers: int, level: float) -> Point | None:
    """The threshold is picked on the evaluation's own non-members, as papers do."""
    return _point(*roc.best_within(level)) if n_nonmembers >= records_needed(level) else None


def native_point(members_flagged: Mask, nonmembers_flagged: Mask, level: float) -> Point | None:
    """An attack's own decisions, with the FPR that they really had."""
    if len(nonmembers_flagged) < records_needed(level):
        return None
    return _point(float(members_flagged.mean()), float(nonmembers_flagged.mean()))


def _point(tpr: float, fpr: float) -> Point:
    return {"tpr": tpr, "fpr": fpr, "precision": tpr / (tpr + fpr) if tpr + fpr else None}
