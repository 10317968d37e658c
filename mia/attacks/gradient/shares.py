"""The change of the linear layers, explained as a sum of the records' gradients.

A record's gradient resembles the change if it was trained on, or if it resembles a member's. The
products between the gradients tell the two apart.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from mia.arrays import Floats
from mia.attacks.gradient.layers import SKETCH, Whitened
from mia.attacks.gradient.spill import Spill
from mia.runtime import progress
from mia.training.weights import Trace

_RIDGE, _ITERATIONS = 0.15, 40
_COLUMNS_AT_ONCE, _ROWS_AT_ONCE = 4096, 32


class Shares:
    """Records come in groups, within which all products are formed."""

    def __init__(self, blocks: list[Whitened], n_records: int, device: torch.device) -> None:
        self._blocks, self._device, self._spill = blocks, device, Spill()
        self._ridge = max(_RIDGE, n_records / SKETCH)  # the sketches' errors add up
        self._values: list[Floats] = []
        self._lengths: list[Floats] = []
        self._inverses: list[Floats] = []

    @contextmanager
    def group(self, size: int) -> Iterator[None]:
        width = sum(block.size for block in self._blocks)
        self._products = torch.zeros(size, dtype=torch.float64, device=self._device)
        self._sketches = torch.zeros(size, width, dtype=torch.bfloat16, device=self._device)
        yield
        kernel = self._products.new_zeros(size, size)
        for part in self._sketches.split(_COLUMNS_AT_ONCE, 1):
            kernel += (part := part.float()) @ part.T
        self._spill.append(self._sketches)
        del self._sketches
        lengths = kernel.diagonal().sqrt()
        lengths = lengths + 1e-6 * lengths.mean() + 1e-15
        kernel /= lengths * lengths[:, None]
        kernel.diagonal().add_(self._ridge)
        self._values.append((self._products / lengths).cpu().numpy())
        self._lengths.append(lengths.cpu().numpy())
        inverse = linalg.inv(kernel.cpu().numpy(), assume_a="pos")
        self._inverses.append(inverse.astype(np.float32))

    def add(self, trace: Trace) -> None:
        records, at = torch.from_numpy(trace.records).to(self._device), 0
        for block in self._blocks:
            if block.block.layer in trace.uses:
                products, sketches = block.read(trace)
                self._products.index_add_(0, records, products.double())
                self._sketches[:, at : at + block.size].index_add_(0, records, sketches.bfloat16())
            at += block.size

    def scores(self) -> Floats:
        values, lengths = np.concatenate(self._values), np.concatenate(self._lengths)
        sketches, shares = self._spill.rows(), self._within_groups(values)
        if len(self._values) > 1 and len(sketches):
            shares = self._across_groups(sketches, values, lengths)
        precision = np.concatenate([inverse.diagonal() for inverse in self._inverses])
        # Between a share's significance and its size, which a long gradient hides.
        return shares / np.sqrt(precision * lengths)

    def _within_groups(self, values: Floats) -> Floats:
        parts = np.split(values.astype(np.float32), np.cumsum([*map(len, self._values)])[:-1])
        return np.concatenate([*map(np.matmul, self._inverses, parts)], dtype=np.float64)

    def _across_groups(self, sketches: Tensor, values: Floats, lengths: Floats) -> Floats:
        """By conjugate gradients, which read the sketches twice a step and hold none."""

        def times_kernel(shares: Floats) -> Floats:
            weights = torch.from_numpy(shares / lengths).float().split(_ROWS_AT_ONCE)
            rows, total = sketches.split(_ROWS_AT_ONCE), torch.zeros(sketches.shape[1])
            for own, part in zip(weights, rows, strict=True):
                total.addmv_(part.float().T, own)
            advance(1)
            products = torch.cat([part.float() @ total for part in rows]).numpy()
            return products / lengths + self._ridge * shares

        kernel, rough = (
            LinearOperator((len(values),) * 2, times, dtype=np.float64)
            for times in (times_kernel, self._within_groups)
        )
        with progress.task("Comparing the gradients", _ITERATIONS) as advance:
            return cg(kernel, values, rtol=1e-3, maxiter=_ITERATIONS, M=rough)[0]
