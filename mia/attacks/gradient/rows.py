"""Rows of the embeddings and the head. A rare token's row moves along its few gradients."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mia.arrays import Floats, Ints
from mia.attacks.gradient.spill import Spill
from mia.attacks.gradient.whitening import slices_of, spread_of, whitener
from mia.training.weights import Lookups, Trace

_MOST_USES = 256  # of a row that still says something about each
_RIDGE, _DAMPING, _CELLS_AT_ONCE = 0.1, 0.01, 1 << 22


@dataclass
class _Uses:
    """Of one matrix. Only those of rows that are still rare are kept."""

    counts: Counter[int] = field(default_factory=Counter)
    moments: Tensor | None = None
    slopes: Spill = field(default_factory=Spill)
    rows: list[Ints] = field(default_factory=list)
    records: list[Ints] = field(default_factory=list)
    ways: list[Ints] = field(default_factory=list)

    def add(self, found: Lookups, first_record: int, way: int) -> None:
        slopes = found.slopes[:, slices_of(found.slopes.shape[1])[0]]
        self.moments = slopes.T @ slopes + (0 if self.moments is None else self.moments)
        is_rare = np.array([self.counts[row] <= _MOST_USES for row in found.rows.tolist()])
        self.counts.update(found.rows.tolist())
        self.slopes.append(slopes[torch.from_numpy(is_rare)])
        self.rows.append(found.rows[is_rare])
        self.records.append(first_record + found.records[is_rare])
        self.ways.append(np.full(is_rare.sum(), way))


class RowEvidence:
    """One column for each way in which the matrices are used."""

    def __init__(self, matrices: Mapping[str, Callable[[], Tensor]], n_records: int) -> None:
        self._matrices, self._n_records = matrices, n_records
        self._uses: dict[str, _Uses] = defaultdict(_Uses)

    def add(self, trace: Trace, first_record: int) -> None:
        for way, found in enumerate(trace.lookups.values()):
            self._uses[found.matrix].add(found, first_record, way)

    def scores(self) -> list[Floats]:
        columns = []
        for name, uses in self._uses.items():
            rows, records, ways = map(np.concatenate, (uses.rows, uses.records, uses.ways))
            assert uses.moments is not None
            values = _excess(self._matrices[name](), uses.moments, rows, uses.slopes.rows())
            columns += [
                self._by_record(records[ways == w], values[ways == w]) for w in np.unique(ways)
            ]
        return columns

    def _by_record(self, records: np.ndarray, values: Floats) -> Floats:
        records, values = records[told := ~np.isnan(values)], values[told]
        centred = values - values.sum() / max(len(values), 1)
        sums, counts = (np.bincount(records, each, self._n_records) for each in (centred, None))
        return sums.astype(np.float64) / np.sqrt(counts.clip(min=1.0))


def _excess(change: Tensor, moments: Tensor, rows: Ints, slopes: Tensor) -> Floats:
    """For each use of a row, how far the row has moved its way, beyond the row's other uses."""
    device, width = moments.device, len(moments)
    step = _CELLS_AT_ONCE // width
    used, place, counts = np.unique(rows, return_inverse=True, return_counts=True)
    summed = change[torch.from_numpy(used), :width].to(device) * spread_of(moments)
    # Directions in which all rows move, as the head's do away from common contexts, say little.
    common = (unit := functional.normalize(summed, eps=1e-30)).T @ unit
    basis = whitener(moments / moments.trace() + common / common.trace().clamp(min=1), _DAMPING)
    moved = functional.normalize(summed @ basis, eps=1e-30)
    order, starts = np.argsort(place, kind="stable"), counts.cumsum() - counts
    values = np.full(len(rows), np.nan)
    for count in np.unique(counts[counts <= _MOST_USES]):
        alike = np.flatnonzero(counts == count)
        for some in np.array_split(alike, -(-len(alike) * count // step)):
            uses = order[starts[some, None] + np.arange(count)]
            own = functional.normalize(
                slopes[torch.from_numpy(uses)].to(basis) @ basis, dim=2, eps=1e-30
            )
            products = (own @ moved[torch.from_numpy(some), :, None])[..., 0]
            excess = _leave_one_out(own @ own.mT, products)
            values[uses] = excess.cpu().numpy() * count**0.25
    return values


def _leave_one_out(kernel: Tensor, values: Tensor) -> Tensor:
    """What is left of each value once the others have explained their part, in standard units."""
    identity = torch.eye(kernel.shape[-1], dtype=kernel.dtype, device=kernel.device)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel + _RIDGE * identity))
    return (inverse @ values[..., None])[..., 0] / inverse.diagonal(0, -2, -1).sqrt()
