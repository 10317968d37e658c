"""The change of the linear layers, explained as a sum of the records' gradients.

A record's gradient resembles the change if it was trained on, or if it resembles a member's. The
products between the gradients tell the two apart.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from mia.arrays import Floats
from mia.attacks.gradient.layers import Whitened
from mia.attacks.gradient.sketches import Flat
from mia.attacks.gradient.spill import Spill
from mia.runtime import progress
from mia.training.weights import SKETCH, Trace

_RIDGE, _ITERATIONS = 0.15, 40
_CELLS_AT_ONCE = 1 << 22


class Solution(NamedTuple):
    shares: Floats  # a column for each optimizer
    precision: Floats  # of each share, which the others' gradients lower
    lengths: Floats  # of the gradients
    ridge: float


class Shares:
    """Records come in groups, within which all products are formed."""

    def __init__(
        self, blocks: list[Whitened], n_records: int, n_optimizers: int, device: torch.device
    ) -> None:
        self._blocks, self._device, self._spill = blocks, device, Spill()
        self._sizes, self._n_optimizers = [each.sketch.size for each in blocks], n_optimizers
        self._n_records, self._values = n_records, list[Floats]()
        self._ridge = max(_RIDGE, n_records / SKETCH)  # the sketches' errors add up
        self._lengths: list[Floats] = []
        self._inverses: list[Floats] = []

    @contextmanager
    def group(self, size: int) -> Iterator[None]:
        self._products = torch.zeros(size, self._n_optimizers, device=self._device).double()
        self._sketches = self._products.new_zeros(size, sum(self._sizes), dtype=torch.bfloat16)
        yield
        kernel = self._products.new_zeros(size, size)
        for sketch, part in self._by_block(self._sketches):
            sketch.add_products(kernel, part)
        if size < self._n_records:
            self._spill.append(self._sketches)
        del self._sketches
        lengths = kernel.diagonal().sqrt()
        lengths = lengths + 1e-6 * lengths.mean() + 1e-15
        kernel /= lengths * lengths[:, None]
        kernel.diagonal().add_(self._ridge)
        self._values.append((self._products / lengths[:, None]).cpu().numpy())
        self._lengths.append(lengths.cpu().numpy())
        root = torch.linalg.cholesky(kernel.T.float())  # which reads one triangle
        self._inverses.append(torch.cholesky_inverse(root).cpu().numpy())

    def add(self, trace: Trace) -> None:
        records = torch.from_numpy(trace.records).to(self._device)
        for block, (_, columns) in zip(self._blocks, self._by_block(self._sketches), strict=True):
            if block.block.layer in trace.uses:
                products, sketches = block.read(trace)
                self._products.index_add_(0, records, products.double())
                columns.index_add_(0, records, sketches.bfloat16())

    def solution(self) -> Solution:
        values, lengths = np.concatenate(self._values), np.concatenate(self._lengths)
        sketches, shares = self._spill.rows(), self._within_groups(values)
        if len(sketches):
            shares = self._across_groups(sketches, values, lengths[:, None])
        precision = np.concatenate([inverse.diagonal() for inverse in self._inverses])
        return Solution(shares, precision.astype(np.float64), lengths, self._ridge)

    def _by_block(self, sketches: Tensor) -> Iterator[tuple[Flat, Tensor]]:
        ends = np.cumsum(self._sizes).tolist()
        for block, end in zip(self._blocks, ends, strict=True):
            yield block.sketch, sketches[:, end - block.sketch.size : end]

    def _within_groups(self, values: Floats) -> Floats:
        parts = np.split(values.astype(np.float32), np.cumsum([*map(len, self._values)])[:-1])
        return np.concatenate([*map(np.matmul, self._inverses, parts)], dtype=np.float64)

    def _across_groups(self, sketches: Tensor, values: Floats, lengths: Floats) -> Floats:
        """By conjugate gradients, which read the sketches twice a step and hold none."""
        step = max(_CELLS_AT_ONCE // sketches.shape[1], 1)

        def times_kernel(shares: Floats) -> Floats:
            weights = torch.from_numpy(shares / lengths).float().split(step)
            rows, sums = sketches.split(step), [torch.zeros(())] * len(self._blocks)
            for own, part in zip(weights, rows, strict=True):
                pairs = zip(sums, self._by_block(part.float()), strict=True)
                sums = [total + sketch.summed(columns, own) for total, (sketch, columns) in pairs]
            products = []
            for part in rows:
                pairs = zip(sums, self._by_block(part.float()), strict=True)
                products.append(sum(sketch.products(own, total) for total, (sketch, own) in pairs))
            advance(1)
            return np.concatenate(products) / lengths + self._ridge * shares

        def operator(times: Callable[[Floats], Floats]) -> LinearOperator:
            flat = lambda vector: times(vector.reshape(values.shape)).ravel()  # noqa: E731
            return LinearOperator((values.size,) * 2, flat, dtype=np.float64)

        kernel, rough = operator(times_kernel), operator(self._within_groups)
        with progress.task("Comparing the gradients", _ITERATIONS) as advance:
            shares = cg(kernel, values.ravel(), rtol=1e-3, maxiter=_ITERATIONS, M=rough)[0]
        return shares.reshape(values.shape)
