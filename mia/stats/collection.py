"""Was a whole collection trained on? (Dataset inference: Maini et al., arXiv:2406.06443.)"""

import numpy as np
from scipy import special

from mia.arrays import Floats, Ints, Mask


def collection_p_value(scores: Floats, is_asked: Mask, folds: Ints) -> float:
    """Of "none of it was": a one-sided rank test against the non-members of each fold.

    The folds' attacks were fitted on each other's records. The mean of their z-values has a
    variance of at most 1, however they depend on each other.
    """
    from scipy import stats

    sides = (
        (scores[(folds == f) & is_asked], scores[(folds == f) & ~is_asked])
        for f in np.unique(folds)
    )
    p_values = [
        stats.mannwhitneyu(asked, known, alternative="greater").pvalue
        for asked, known in sides
        if len(asked)
    ]
    z = special.ndtri(np.nan_to_num(p_values, nan=1).clip(1e-300, 1 - 1e-12))
    return float(special.ndtr(z.mean()))
