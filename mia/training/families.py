"""Two ways to describe the signal of a non-member, given a regressor's outputs for it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from mia.arrays import Floats

_MIN_SPREAD = 1e-6  # keeps scores finite where the signal is constant


def normal_quantile(fpr: Floats) -> Floats:
    """The z that a standard normal exceeds with probability `fpr`."""
    return -special.ndtri(fpr)


@dataclass(frozen=True)
class Normal:
    """Outputs: the mean and the log of the standard deviation."""

    def thresholds(self, outputs: Floats, fpr: Floats) -> Floats:
        return outputs[:, :1] + self._spread(outputs)[:, None] * normal_quantile(fpr)

    def z_scores(self, outputs: Floats, signal: Floats) -> Floats:
        return (signal - outputs[:, 0]) / self._spread(outputs)

    def _spread(self, outputs: Floats) -> Floats:
        return np.exp(outputs[:, 1].astype(np.float64)).clip(min=_MIN_SPREAD)


@dataclass(frozen=True)
class QuantileGrid:
    """Outputs: one threshold per level, for `n_levels` FPRs from 1 down to 1e-4 on a log scale.

    Between levels a threshold is linear in the level's normal quantile z, which is exact for a
    normal signal; beyond them it goes on at its mean slope. `z_scores` is the inverse, so
    `signal >= thresholds(a)` exactly where `z_scores >= normal_quantile(a)`.
    """

    n_levels: int

    @property
    def fpr(self) -> Floats:
        # FPR 1 is left out: its pinball loss has no finite minimiser.
        return np.logspace(0, -4, self.n_levels + 1)[1:]

    def thresholds(self, outputs: Floats, fpr: Floats) -> Floats:
        z, grid = self._knots(outputs)
        return np.column_stack(
            [_interpolate(np.full(len(grid), at), z, grid) for at in normal_quantile(fpr)]
        )

    def z_scores(self, outputs: Floats, signal: Floats) -> Floats:
        z, grid = self._knots(outputs)
        return _interpolate(signal, grid, z)

    def _knots(self, outputs: Floats) -> tuple[Floats, Floats]:
        z = normal_quantile(self.fpr)
        # Sorting removes crossings, and never raises the pinball loss summed over the levels.
        grid = np.sort(outputs.astype(np.float64), axis=1) + _MIN_SPREAD * (z - z[0])
        return np.broadcast_to(z, grid.shape), grid


Family = Normal | QuantileGrid


def _interpolate(x: Floats, knots_x: Floats, knots_y: Floats) -> Floats:
    """Row by row, the piecewise linear function through rising knots."""
    last = knots_x.shape[1] - 1
    passed = (knots_x <= x[:, None]).sum(axis=1)
    inside = (passed > 0) & (passed <= last)
    left, right = np.where(inside, passed - 1, 0), np.where(inside, passed, last)
    rows = np.arange(len(x))
    x0, x1 = knots_x[rows, left], knots_x[rows, right]
    y0, y1 = knots_y[rows, left], knots_y[rows, right]
    return y0 + (x - x0) * (y1 - y0) / (x1 - x0)
