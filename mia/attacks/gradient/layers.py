"""Blocks of the linear layers, and the records' gradients in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from mia.attacks.gradient.sketches import sketch_for
from mia.attacks.gradient.whitening import root_of, slices_of, spread_of, whitener
from mia.training.weights import SKETCH, Trace, Traceable, pairing_of

MAX_WEIGHTS, MAX_FACTOR_CELLS = 1 << 25, 1 << 27  # that are read, whatever the model's size
_MAX_RANK, _RANK_GAP, _LOW_RANK_SHARE = 128, 2.5, 0.8

Optimizer = Literal["adam", "muon", "sgd"]


@dataclass
class Block:
    """A part of a layer whose factors are small."""

    layer: str
    inputs: slice | Tensor  # some of the coordinates, or a merged adapter's directions
    outputs: slice
    change: Tensor

    def parts(self, trace: Trace) -> tuple[Tensor, Tensor]:
        inputs, slopes = trace.uses[self.layer]
        slopes = slopes[..., self.outputs].float()
        if isinstance(self.inputs, slice):
            return inputs[..., self.inputs].float(), slopes
        return inputs.float() @ self.inputs, slopes


def blocks_of(network: Traceable, device: torch.device) -> Iterator[Block]:
    """A fixed random choice of as many as the limits allow."""
    names, weights, cells = list(network.layers), 0, 0
    for place in np.random.default_rng(0).permutation(len(names)):
        change = network.layers[names[place]]().to(device)
        inputs: slice | Tensor = slices_of(change.shape[1])[0]
        if network.may_be_low_rank and (directions := _few_directions(change)) is not None:
            inputs = directions
        change = change[:, inputs] if isinstance(inputs, slice) else change @ inputs
        # An adapter has few weights, so all are read. Of a wide layer, a corner will do.
        for outputs in slices_of(len(change))[: None if change.shape[1] <= _MAX_RANK else 1]:
            own = change[outputs]
            weights, cells = weights + own.numel(), cells + sum(side**2 for side in own.shape)
            if weights > MAX_WEIGHTS or cells > MAX_FACTOR_CELLS:
                return
            yield Block(names[place], inputs, outputs, own.clone())


def _few_directions(change: Tensor) -> Tensor | None:
    """Those of the inputs that a LoRA adapter read, if one was merged into this layer."""
    if (rank := min(min(change.shape) // 2, _MAX_RANK + 8)) < 8:
        return None
    generator = torch.Generator().manual_seed(0)
    probes = torch.randn(len(change), rank, generator=generator).to(change)
    basis = torch.linalg.qr(change.T @ (change @ torch.linalg.qr(change.T @ probes)[0]))[0]
    _, sizes, directions = torch.linalg.svd(change @ basis, full_matrices=False)
    is_gap = (sizes[:-1] > _RANK_GAP * sizes[1:]) & (sizes[:-1] > 1e-3 * sizes[0])
    is_gap &= sizes[:-1].square().cumsum(0) > _LOW_RANK_SHARE * change.square().sum()
    # Beyond an adapter's rank there is only rounding, which has no main direction.
    is_gap &= sizes[1:] < 4 * sizes[-1] + 1e-4 * sizes[0]
    return basis @ directions[: int(is_gap.nonzero()[-1]) + 1].T if is_gap.any() else None


class Factors:
    """Second moments of a block's inputs and of its slopes."""

    def __init__(self, block: Block) -> None:
        self.block, self.positions = block, 0  # the most that a record has
        self.slopes, self.inputs = (block.change.new_zeros(n, n) for n in block.change.shape)

    def add(self, trace: Trace) -> None:
        for moments, part in zip((self.inputs, self.slopes), self.block.parts(trace), strict=True):
            moments.addmm_(part.flatten(0, 1).T, part.flatten(0, 1))
            self.positions = max(self.positions, part.shape[1])

    @property
    def pairing(self) -> int:
        return pairing_of(self.block.change, self.positions)

    def summed(self, optimizer: Optimizer) -> Tensor:
        """The sum of gradients from which this optimizer would have made the change."""
        change = self.block.change
        if optimizer == "adam":
            return change * spread_of(self.slopes)[:, None] * spread_of(self.inputs)
        return (
            change if optimizer == "sgd" else root_of(self.slopes) @ change @ root_of(self.inputs)
        )


class Whitened:
    """A block in the basis where gradients point in all directions alike."""

    def __init__(
        self,
        factors: Factors,
        optimizers: Sequence[Optimizer],
        size: int,
        generator: torch.Generator,
    ) -> None:
        self.block = factors.block
        # The factors are sums, so a block with many positions would otherwise count for less.
        left, right = whitener(factors.slopes) * factors.positions**0.5, whitener(factors.inputs)
        changes = (left.T @ factors.summed(each) @ right for each in optimizers)
        self._directions = torch.stack(
            [left @ (c / c.square().mean().sqrt().clamp(min=1e-30)) @ right.T for c in changes]
        )
        self.sketch = sketch_for(left, right, factors.positions, size, generator)

    def read(self, trace: Trace) -> tuple[Tensor, Tensor]:
        """Each gradient's product with the change, for each optimizer, and its sketch."""
        inputs, slopes = self.block.parts(trace)
        products = [((slopes @ each) * inputs).sum((1, 2)) for each in self._directions]
        return torch.stack(products, 1), self.sketch.of(inputs, slopes)


def whitened(factors: list[Factors], optimizers: Sequence[Optimizer]) -> list[Whitened]:
    """What a block does not need of its share of the sketch goes to the larger ones."""
    generator = torch.Generator().manual_seed(0)
    used = [each for each in factors if each.slopes.any() and each.inputs.any()]
    left, widths, blocks = SKETCH, sum(len(each.slopes) for each in used), {}
    for each in sorted(used, key=lambda each: each.pairing / len(each.slopes)):
        size = max(left * len(each.slopes) // widths, 1)
        blocks[each] = Whitened(each, optimizers, size, generator)
        left, widths = left - min(size, each.pairing), widths - len(each.slopes)
    return [blocks[each] for each in used]
