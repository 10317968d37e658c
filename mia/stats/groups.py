"""Thresholds that hold the FPR within each of several groups, which may overlap."""

from collections.abc import Sequence

import numpy as np

from mia.arrays import Floats, Mask
from mia.stats.roles import Roles


def conditional_p_values(
    common: Floats, own: Sequence[Floats], groups: Sequence[Mask], roles: Roles, level: float
) -> Floats:
    """The largest of a record's p-values within its groups.

    A non-member of a group is flagged only if it stands out within that group, so the group's FPR
    is at most the level, however the groups overlap. A group with too few calibration records for
    the level is left out, and a record in no other group keeps its `common` p-value.
    """
    largest = np.zeros(len(common))
    for p_values, rows in zip(own, groups, strict=True):
        if roles.take(rows).supports(level):
            largest[rows] = np.maximum(largest[rows], p_values)
    return np.where(largest > 0, largest, common)
