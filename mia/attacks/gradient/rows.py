"""Rows of the embeddings and the head. A rare token's row moves along its few gradients."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mia.arrays import Floats
from mia.attacks.gradient.whitening import leave_one_out, slices_of, spread_of, whitener
from mia.training.weights import Lookups, Trace

_MOST_USES = 256  # of a row that still says something about each
_RIDGE, _DAMPING, _CELLS_AT_ONCE = 0.1, 0.01, 1 << 22


class RowEvidence:
    """One column for each way in which the matrices are used."""

    def __init__(self, matrices: Mapping[str, Callable[[], Tensor]], n_records: int) -> None:
        self._matrices, self._n_records = matrices, n_records
        self._seen: dict[str, list[Lookups]] = defaultdict(list)

    def add(self, trace: Trace) -> None:
        for use, found in trace.lookups.items():
            slopes = found.slopes[:, slices_of(found.slopes.shape[1])[0]]
            self._seen[use].append(found._replace(slopes=slopes.bfloat16()))

    def scores(self) -> list[Floats]:
        columns = []
        for name, change in self._matrices.items():
            uses = [parts for parts in self._seen.values() if parts[0].matrix == name]
            parts = [part for use in uses for part in use]
            rows = np.concatenate([part.rows for part in parts])
            values = _excess(change(), rows, torch.cat([part.slopes for part in parts]))
            for use in uses:
                records = np.concatenate([part.records for part in use])
                own, values = np.split(values, [len(records)])
                columns.append(self._by_record(records, own))
        return columns

    def _by_record(self, records: np.ndarray, values: Floats) -> Floats:
        records, values = records[told := ~np.isnan(values)], values[told]
        centred = values - values.sum() / max(len(values), 1)
        sums, counts = (np.bincount(records, each, self._n_records) for each in (centred, None))
        return sums.astype(np.float64) / np.sqrt(counts.clip(min=1.0))


def _excess(change: Tensor, rows: np.ndarray, slopes: Tensor) -> Floats:
    """For each use of a row, how far the row has moved its way, beyond the row's other uses."""
    device, width = slopes.device, slopes.shape[1]
    step = _CELLS_AT_ONCE // width
    moments = sum(part.float().T @ part.float() for part in slopes.split(step))
    assert isinstance(moments, Tensor)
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
                slopes[torch.from_numpy(uses)].float() @ basis, dim=2, eps=1e-30
            )
            products = (own @ moved[torch.from_numpy(some), :, None])[..., 0]
            excess = leave_one_out(own @ own.mT, products, _RIDGE)
            values[uses] = excess.cpu().numpy() * count**0.25
    return values
