"""How far a score stands out, on a scale that goes on where p-values end."""

import numpy as np

from mia.arrays import Floats

_TAIL_SHARE, _FEWEST_IN_TAIL = 0.03, 5


def bits_of(scores: Floats, calibration: Floats) -> Floats:
    """Minus the binary logarithm of the share of non-members that score as high.

    Beyond their highest few, that share is extrapolated by an exponential tail, so higher scores
    always have more bits.
    """
    ordered, n = np.sort(calibration), len(calibration)
    start = ordered[max(n - 1 - max(round(_TAIL_SHARE * n), _FEWEST_IN_TAIL), 0)]
    values, first = np.unique(ordered[ordered <= start], return_index=True)
    bits = np.log2((n + 1) / (n + 1 - first))
    tail = ordered[ordered > start] - start
    scale = (tail.mean() if len(tail) else ordered.std()) or 1.0
    beyond = np.log2((n + 1) / (len(tail) + 1)) + (scores - start) / scale / np.log(2)
    return np.where(scores > start, beyond, np.interp(scores, values, bits))
