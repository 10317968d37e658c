"""Members stored in float32 beside non-members in float64 differ by their last digits alone."""

import numpy as np

from mia.arrays import Mask

_VALUES_SAMPLED = 2000
_SPARE_BITS = 3


def at_common_precision(values: np.ndarray, is_member: Mask) -> np.ndarray:
    """Rounded to the coarser type, if just one side has passed through it."""
    if values.dtype.kind != "f" or not values.size:
        return values
    rows = max(_VALUES_SAMPLED // max(values[0].size, 1), 1)
    sides = [np.unique(values[np.flatnonzero(side)[:rows]]) for side in (is_member, ~is_member)]
    sides = [side[np.isfinite(side)] for side in sides]
    with np.errstate(over="ignore"):
        for kind in (np.float16, np.float32):
            fits = [_fits(side, kind) for side in sides]
            if fits[0] != fits[1] and _needs(sides[fits[1]], kind):
                narrow = values.astype(kind).astype(values.dtype)
                return np.where(np.isinf(narrow), values, narrow)
    return values


def _fits(values: np.ndarray, kind: type[np.floating]) -> bool:
    """Exactly, or as that type is printed in a text file."""
    narrow = values.astype(kind)
    return bool((narrow == values).all() or (narrow.astype(str).astype(float) == values).all())


def _needs(values: np.ndarray, kind: type[np.floating]) -> bool:
    """Round values, such as the 0 and 1 that an overfitted model gives its members, fit any."""
    digits, bits = np.finfo(kind).precision, np.finfo(kind).nmant - _SPARE_BITS
    in_decimal = np.array([float(f"{value:.{digits}g}") == value for value in values], bool)
    in_binary = np.frexp(values)[0] * 2**bits % 1 == 0
    return bool(len(values)) and (in_decimal | in_binary).mean() < 0.7
