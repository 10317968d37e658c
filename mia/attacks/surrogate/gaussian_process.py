"""Kernel regression that predicts each record without its own row, at a linear cost.

The formulas are in Rasmussen and Williams 2006, Sec. 5.4: Eq. 5.9 for the gradient of the
marginal likelihood, and Eq. 5.12 for the leave-one-out residual.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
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
_RATES = np.array([0.25, 1, 4, 16], np.float32)
_START = (0, 0, -1, -3, -4)  # the logarithms of the four amplitudes and the noise
_LOG_BOUNDS = (-9, 6)
_WEIGHT_PRIOR = 0.5  # the precision of the log weights about their mean
_JITTER = 1e-5  # of the variance: above the rounding of float32 distances
_MIN_EXPONENT = -64.0  # keeps exp clear of subnormal numbers, which are slow


class Residuals(NamedTuple):
    values: Floats  # (records, outputs)
    spread: Floats  # (records,): the predictive standard deviation, up to a factor


@dataclass(frozen=True)
class Kernel:
    """k(a, b) = sum_r amplitude_r exp(-rate_r sum_j weight_j (a_j - b_j)^2), plus noise."""

    weights: Floats  # per column
    amplitudes: Floats
    noise: float
    _inverses: dict[str, Floats] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, logs: Floats, groups: Ints) -> "Kernel":
        weights, amplitudes, noise = np.split(np.exp(logs).astype(np.float32), [-len(_START), -1])
        return cls(weights[groups], amplitudes, float(noise[0]))

    @classmethod
    def fit(cls, coordinates: Coordinates, values: Floats, known: Mask, seed: int) -> "Kernel":
        """Maximise the marginal likelihood of a sample of the known rows."""
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(known))[:_FIT_ROWS]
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
                options={"maxfun": _FIT_STEPS},
            ).x
        return cls.of(logs, sample.groups)

    @property
    def nugget(self) -> float:
        return self.noise + _JITTER * float(self.amplitudes.sum())

    def terms(self, first: Floats, second: Floats) -> Iterator[Floats]:
        """The covariances under each rate."""
        first, second = (points * np.sqrt(self.weights) for points in (first, second))
        distances = first @ (-2 * second.T)
        distances += (first**2).sum(axis=1)[:, None]
        distances += (second**2).sum(axis=1)
        distances.clip(min=0, out=distances)
        for amplitude, rate in zip(self.amplitudes, _RATES, strict=True):
            term = np.maximum(distances * -rate, _MIN_EXPONENT)
            yield np.multiply(np.exp(term, out=term), amplitude, out=term)

    def between(self, first: Floats, second: Floats) -> Floats:
        total, *others = self.terms(first, second)
        for term in others:
            total += term
        return total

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
                    inverse = self._inverse_of(points[fitted], keep=len(values) <= 2 * BLOCK)
                    dual = inverse @ (values[fitted] - mean)
                    own = dual, inverse.diagonal()
                    if person is not None:
                        own = _without_own_person(inverse, dual, person[fitted])
                    weighted[fitted] += own[0]
                    precision[fitted] += own[1]
                    for start in range(0, len(others), BLOCK):
                        rows = others[start : start + BLOCK]
                        cross = self.between(points[rows], points[fitted])
                        variance = self.amplitudes.sum() - ((cross @ inverse) * cross).sum(axis=1)
                        variance = variance.clip(min=0) + self.nugget
                        weighted[rows] += (values[rows] - mean - cross @ dual) / variance[:, None]
                        precision[rows] += 1 / variance
                    advance(len(block))
        weighted /= precision[:, None]
        return Residuals(weighted, np.sqrt(n_partitions / precision))

    def _inverse_of(self, points: Floats, keep: bool) -> Floats:
        """Those of few records are kept, as the shadows' answers are solved after the target's."""
        if (key := digest(points)) in self._inverses:
            return self._inverses[key]
        inverse, _ = _inverse(self.between(points, points), self.nugget)
        if keep:
            self._inverses[key] = inverse
        return inverse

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


def _without_own_person(inverse: Floats, dual: Floats, person: Ints) -> tuple[Floats, Floats]:
    """Residuals times their precisions, and those precisions, with a person's rows all left out.

    Those rows are alike, and would explain away what the model remembers of that person.
    """
    people = People.of(person, len(person))
    weighted, precision = np.empty_like(dual), np.empty(len(dual))
    for size in np.unique(people.sizes):
        rows = people.rows_of(np.flatnonzero(people.sizes == size)).reshape(-1, size)
        covariances = np.linalg.inv(inverse[rows[:, :, None], rows[:, None]])
        precision[rows] = 1 / np.einsum("pii->pi", covariances)
        weighted[rows] = covariances @ dual[rows] * precision[rows][:, :, None]
    return weighted, precision


def negative_log_posterior(
    logs: Floats, sample: Coordinates, values: Floats
) -> tuple[float, Floats]:
    """With its gradient. The outputs count as one, and their scale is profiled out."""
    (points, groups), kernel = sample, Kernel.of(logs, sample.groups)
    terms = list(kernel.terms(points, points))
    inverse, log_determinant = _inverse(sum(terms[1:], terms[0]), kernel.nugget)
    dual = inverse @ values
    scale = np.mean(dual * values)
    slope = ((inverse - dual @ dual.T / (scale * values.shape[1])) / 2).astype(np.float32)

    by_distance = slope * sum(-rate * term for rate, term in zip(_RATES, terms, strict=True))
    by_column = by_distance.sum(axis=1) @ points**2 - ((by_distance @ points) * points).sum(axis=0)
    deviations = logs[: -len(_START)] - logs[: -len(_START)].mean()
    gradient = np.r_[
        np.bincount(groups, 2 * by_column * kernel.weights) + _WEIGHT_PRIOR * deviations,
        [np.vdot(slope, term) for term in terms] + _JITTER * kernel.amplitudes * slope.trace(),
        kernel.noise * slope.trace(),
    ]
    loss = len(values) * np.log(scale) + log_determinant + _WEIGHT_PRIOR * deviations @ deviations
    return loss / 2, gradient


def _inverse(covariance: Floats, nugget: float) -> tuple[Floats, float]:
    """Of the covariance with the nugget on its diagonal, and that matrix's log-determinant."""
    matrix = covariance.astype(np.float64)
    matrix[np.diag_indices(len(matrix))] += nugget
    factor, failed = linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:  # far outliers round worse than the jitter allows for
        return _inverse(covariance, 10 * nugget)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    lower, _ = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    inverse[np.diag_indices(len(inverse))] /= 2
    return inverse, log_determinant
