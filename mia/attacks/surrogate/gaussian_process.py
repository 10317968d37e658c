"""Kernel regression that predicts each record without its own row, at a linear cost.

The formulas are in Rasmussen and Williams 2006, Sec. 5.4: Eq. 5.9 for the gradient of the
marginal likelihood, and Eq. 5.12 for the leave-one-out residual.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from mia.arrays import Floats, Ints, Mask
from mia.attacks.surrogate.coordinates import Coordinates
from mia.data.records import digest
from mia.runtime import progress
from mia.stats.people import People

# Known rows in one exact solve, at most. Larger blocks predict better, at a square cost per row.
BLOCK, _SMALL_BLOCK, _MANY_ROWS = 2400, 1000, 40_000
_PARTITIONS = 2  # so that few records lie at the edge of all their blocks
_FIT_ROWS, _FIT_STEPS = 700, 20
_QUICK_FIT = 500, 10  # for few records, where the fit would take most of the time
_RATES = np.array([0.25, 1, 4, 16], np.float32)  # so each term is the last to the fourth power
_START = (0, 0, -1, -3, -4)  # the logarithms of the four amplitudes and the noise
_LOG_BOUNDS = (-9, 6)
_WEIGHT_PRIOR = 0.5  # the precision of the log weights about their mean
_JITTER = 1e-5  # of the variance: above the rounding of float32 distances
_LEAST_EXPONENT = -16.0  # at float32's rounding, and clear of subnormal numbers, which are slow
_CELLS_AT_ONCE = 1 << 16  # they stay in the processor's cache


class Residuals(NamedTuple):
    values: Floats  # (records, outputs)
    spread: Floats  # (records,): the predictive standard deviation, up to a factor


@dataclass(frozen=True)
class Kernel:
    """k(a, b) = sum_r amplitude_r exp(-rate_r sum_j weight_j (a_j - b_j)^2), plus noise."""

    weights: Floats  # per column
    amplitudes: Floats
    noise: float
    _roots: dict[str, Floats] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, logs: Floats, groups: Ints) -> "Kernel":
        weights, amplitudes, noise = np.split(np.exp(logs).astype(np.float32), [-len(_START), -1])
        return cls(weights[groups], amplitudes, float(noise[0]))

    @classmethod
    def fit(cls, coordinates: Coordinates, values: Floats, known: Mask, seed: int) -> "Kernel":
        """Maximise the marginal likelihood of a sample of the known rows."""
        size, steps = _QUICK_FIT if known.sum() <= 2 * BLOCK else (_FIT_ROWS, _FIT_STEPS)
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(known))[:size]
        sample = Coordinates(coordinates.points[rows], coordinates.groups)
        centred = values[rows] - values[rows].mean(axis=0, dtype=np.float64)
        logs = np.r_[np.zeros(sample.groups.max() + 1), _START]
        if np.ptp(centred, axis=0).any():
            logs = optimize.minimize(
                negative_log_posterior,
                logs,
                (sample, centred),
                "L-BFGS-B",
                jac=True,
                bounds=[_LOG_BOUNDS] * len(logs),
                options={"maxfun": steps},
            ).x
        return cls.of(logs, sample.groups)

    @property
    def nugget(self) -> float:
        return self.noise + _JITTER * float(self.amplitudes.sum())

    def terms(self, first: Floats, second: Floats) -> Iterator[tuple[slice, Floats]]:
        """For a few rows of `first` at a time, exp(-rate distance) as (rates, rows, second)."""
        left = first * np.sqrt(self.weights)
        right = left if second is first else second * np.sqrt(self.weights)
        products = left @ right.T  # NumPy takes half the time where the two are one
        halves = [np.einsum("ij,ij->i", points, points) / 2 for points in (left, right)]
        height = max(_CELLS_AT_ONCE // max(len(second), 1), 1)
        for start in range(0, len(first), height):
            rows = slice(start, start + height)
            exponents = (products[rows] - halves[0][rows, None] - halves[1]) * (2 * _RATES[0])
            terms = np.empty((len(_RATES), *exponents.shape), np.float32)
            np.exp(exponents.clip(_LEAST_EXPONENT, 0), out=terms[0])
            for last, term in pairwise(terms):
                np.maximum(last, math.exp(_LEAST_EXPONENT / 4), out=term)
                np.square(np.square(term, out=term), out=term)
            yield rows, terms

    def between(self, first: Floats, second: Floats) -> Floats:
        return _mixed(self.amplitudes, self.terms(first, second), (len(first), len(second)))

    def residuals(
        self, points: Floats, values: Floats, known: Mask, seed: int, person: Ints | None = None
    ) -> Residuals:
        """Each row's values, less what other people's `known` rows in its blocks predict for it."""
        rng, mean = np.random.default_rng(seed), values[known].mean(axis=0, dtype=np.float64)
        size = BLOCK if known.sum() <= _MANY_ROWS else _SMALL_BLOCK
        n_partitions = _PARTITIONS if known.sum() > size else 1
        weighted, precision = np.zeros(values.shape, np.float32), np.zeros(len(values))
        with progress.task("Kernel", n_partitions * len(values), announce=False) as advance:
            for _ in range(n_partitions):
                for block in self._blocks(points, np.arange(len(values)), known, size, rng):
                    fitted, others = block[known[block]], block[~known[block]]
                    root = self._root_of(points[fitted], keep=len(values) <= 2 * BLOCK)
                    whitened = root @ (values[fitted] - mean).astype(np.float32)
                    own = root.T @ whitened, np.einsum("ij,ij->j", root, root)
                    if person is not None:
                        own = _without_own_person(root, own[0], person[fitted])
                    weighted[fitted] += own[0]
                    precision[fitted] += own[1]
                    for start in range(0, len(others), BLOCK):
                        rows = others[start : start + BLOCK]
                        cross = self.between(points[rows], points[fitted]).T
                        cross = linalg.blas.strmm(1, root, cross, lower=True, overwrite_b=True)
                        variance = self.amplitudes.sum() - np.einsum("ij,ij->j", cross, cross)
                        variance = variance.clip(min=0) + self.nugget
                        residual = values[rows] - mean - cross.T @ whitened
                        weighted[rows] += residual / variance[:, None]
                        precision[rows] += 1 / variance
                    advance(len(block))
        weighted /= precision[:, None]
        return Residuals(weighted, np.sqrt(n_partitions / precision))

    def _root_of(self, points: Floats, keep: bool) -> Floats:
        """Those of few records are kept, as the shadows' answers are solved after the target's."""
        if (key := digest(points)) in self._roots:
            return self._roots[key]
        root = _inverse_root(self.between(points, points), self.nugget)
        if keep:
            self._roots[key] = root
        return root

    def _blocks(
        self, points: Floats, rows: Ints, known: Mask, size: int, rng: np.random.Generator
    ) -> Iterator[Ints]:
        """Halve the rows, across a random direction in which they vary, until they are few.

        A low-rank kernel would be as cheap, but would smooth away what one record leaves.
        """
        fitted = np.flatnonzero(known[rows])
        if len(fitted) <= size:
            yield rows
            return
        sample = points[rows[rng.choice(fitted, _FIT_ROWS, replace=False)]] * np.sqrt(self.weights)
        sample -= sample.mean(axis=0)
        direction = sample.T @ (sample @ (sample.T @ rng.normal(size=len(sample))))
        along = points[rows] @ (direction * np.sqrt(self.weights)).astype(np.float32)
        order = np.argsort(along, kind="stable")
        middle = np.flatnonzero(known[rows[order]])[len(fitted) // 2]
        for half in np.split(rows[order], [middle]):
            yield from self._blocks(points, np.sort(half), known, size, rng)


def _without_own_person(root: Floats, dual: Floats, person: Ints) -> tuple[Floats, Floats]:
    """Residuals times their precisions, and those precisions, with a person's rows all left out.

    Those rows are alike, and would explain away what the model remembers of that person.
    """
    people = People.of(person, len(person))
    weighted, precision = np.empty_like(dual), np.empty(len(dual))
    for size in np.unique(people.sizes):
        rows = people.rows_of(np.flatnonzero(people.sizes == size)).reshape(-1, size)
        columns = root.T[rows].astype(np.float64)
        covariances = np.linalg.inv(columns @ columns.mT)
        precision[rows] = 1 / np.einsum("pii->pi", covariances)
        weighted[rows] = covariances @ dual[rows] * precision[rows][:, :, None]
    return weighted, precision


def negative_log_posterior(
    logs: Floats, sample: Coordinates, values: Floats
) -> tuple[float, Floats]:
    """With its gradient. The outputs count as one, and their scale is profiled out."""
    (points, groups), kernel = sample, Kernel.of(logs, sample.groups)
    terms, square = list(kernel.terms(points, points)), (len(points), len(points))
    root = _inverse_root(_mixed(kernel.amplitudes, terms, square), kernel.nugget)
    whitened = root @ values.astype(np.float32)
    scale = np.mean(whitened**2, dtype=np.float64)
    log_determinant = -2 * np.log(root.diagonal(), dtype=np.float64).sum()
    dual = root.T @ whitened / np.float32(scale * values.shape[1]) ** 0.5
    inverse, _ = linalg.lapack.slauum(root, lower=True, overwrite_c=True)
    lower = linalg.blas.ssyrk(-1, dual, 1, inverse, lower=True, overwrite_c=True)
    slope = (lower + lower.T).T / 2
    slope[np.diag_indices(len(slope))] /= 2

    by_distance = slope * _mixed(-_RATES * kernel.amplitudes, terms, square)
    pairs = np.einsum("ij,ij->j", by_distance @ points, points)
    by_column = np.einsum("i,ij,ij->j", by_distance.sum(axis=1), points, points) - pairs
    by_term = sum(own.reshape(len(own), -1) @ slope[rows].ravel() for rows, own in terms)
    deviations = logs[: -len(_START)] - logs[: -len(_START)].mean()
    gradient = np.r_[
        np.bincount(groups, 2 * by_column * kernel.weights) + _WEIGHT_PRIOR * deviations,
        kernel.amplitudes * (by_term + _JITTER * slope.trace()),
        kernel.noise * slope.trace(),
    ]
    loss = len(values) * np.log(scale) + log_determinant + _WEIGHT_PRIOR * deviations @ deviations
    return loss / 2, gradient


def _mixed(shares: Floats, terms: Iterable[tuple[slice, Floats]], shape: tuple[int, int]) -> Floats:
    total = np.empty(shape, np.float32)
    for rows, own in terms:
        np.matmul(shares, own.reshape(len(shares), -1), out=total[rows].reshape(-1))
    return total


def _inverse_root(covariance: Floats, nugget: float) -> Floats:
    """The lower triangular R for which R'R inverts the covariance with the nugget on its diagonal.

    R's condition is the square root of that matrix's, so float32 will do.
    """
    matrix = covariance.copy().T
    matrix[np.diag_indices(len(matrix))] += nugget
    factor, failed = linalg.lapack.spotrf(matrix, lower=True, overwrite_a=True)
    if failed:  # far outliers round worse than the jitter allows for
        return _inverse_root(covariance, 4 * nugget)
    return linalg.lapack.strtri(factor, lower=True, overwrite_c=True)[0]
