import dataclasses
import itertools
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from mia.arrays import Floats
from mia.errors import InputError
from mia.settings import Count, Positive, settings

_GRID = {"t": (1, 5, 15, 30), "f": (1, 2), "h": (0.03, 0.1, 0.25, 1.0)}
_WEIGHTS_PER_BLOCK = 1 << 17  # about what a core's cache holds


@settings
class NonLocalMeans:
    """Non-local means along each probability vector (Xie and Pei 2021).

        out_i = sum_j w_ij v_j / sum_j w_ij   over |i - j| <= t,   w_ij = exp(-d_ij / h^2)

    d_ij is the weighted squared distance between the patches of radius f around i and j.
    """

    # None: tuned on a shadow.
    t: Count | None = None
    f: Annotated[int, Field(ge=1, le=100)] | None = None
    h: Annotated[Positive, Field(ge=1e-9)] | None = None
    # `largest` gives v_i the largest other weight, as defined. The authors' code gives it 2.
    own_weight: Literal["largest", "two"] = "largest"
    # Smoothing flattens the peak to a few percent. Left so, as in the paper, no vector looks like
    # a member's.
    normalise: bool = True

    name: ClassVar[str] = "nlm"

    def variants(self) -> list[Self]:
        free = {name: values for name, values in _GRID.items() if getattr(self, name) is None}
        return [
            dataclasses.replace(self, **dict(zip(free, values, strict=True)))  # type: ignore[arg-type]
            for values in itertools.product(*free.values())
        ]

    def denoise(self, probabilities: Floats) -> Floats:
        if self.t is None or self.f is None or self.h is None:
            raise InputError("Give t, f and h. They are tuned only within an experiment.")
        n, width = probabilities.shape
        t, denoised = min(self.t, width - 1), np.empty_like(probabilities)
        size = max(_WEIGHTS_PER_BLOCK // (t * width), 16)
        for start in range(0, n, size):
            # Classes first, so that every shifted slice is one stretch of memory.
            block = np.ascontiguousarray(probabilities[start : start + size].T, np.float64)
            smooth = self._smooth(block, t, self.f, self.h)
            if self.normalise:
                smooth /= smooth.sum(axis=0).clip(min=np.finfo(np.float64).tiny)
            denoised[start : start + size] = smooth.T
        return denoised

    def _smooth(self, values: Floats, t: int, f: int, h: float) -> Floats:
        width, kernel = len(values), patch_kernel(f) / h**2
        padded = np.pad(values, [(f, f), (0, 0)], "symmetric")
        distances = []  # per gap: between each entry and the one so far to its right
        for gap in range(1, t + 1):
            squares = (padded[gap:] - padded[:-gap]) ** 2
            distances.append(sum(k * squares[at : at + width - gap] for at, k in enumerate(kernel)))
        sides = [(slice(None, -gap), slice(gap, None)) for gap in range(1, t + 1)]

        # Weights relative to the largest one, which is then 1 however small h is.
        nearest, own = np.zeros_like(values), 2.0
        if self.own_weight == "largest":
            nearest, own = np.full_like(values, np.inf), 1.0
            for distance, pair in zip(distances, sides, strict=True):
                for side in pair:
                    np.minimum(nearest[side], distance, out=nearest[side])
        total, weights = own * values, np.full_like(values, own)
        for distance, pair in zip(distances, sides, strict=True):
            for side, other in (pair, pair[::-1]):
                weight = np.exp(nearest[side] - distance)
                weights[side] += weight
                total[side] += weight * values[other]
        return total / weights


def patch_kernel(f: int) -> Floats:
    """Each radius d from 1 to f spreads the same weight over the offsets within it."""
    radii, offsets = np.arange(1, f + 1)[:, None], np.abs(np.arange(-f, f + 1))
    return ((offsets <= radii) / (2 * radii + 1)).mean(axis=0)
