"""Rows of numbers that stand for whitened gradients in one block, and keep their products."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_COLUMNS_AT_ONCE, _BANDS = 4096, 4


@dataclass(frozen=True, eq=False)
class Flat:
    """The gradient itself, in bases that may leave out some directions."""

    slopes: Tensor
    inputs: Tensor

    @property
    def size(self) -> int:
        return self.slopes.shape[1] * self.inputs.shape[1]

    def of(self, inputs: Tensor, slopes: Tensor) -> Tensor:
        return ((slopes @ self.slopes).mT @ (inputs @ self.inputs)).flatten(1)

    def add_products(self, kernel: Tensor, sketches: Tensor) -> None:
        """Of all pairs, to the upper triangle at least."""
        step = -(-len(kernel) // _BANDS)
        for part in sketches.split(_COLUMNS_AT_ONCE, 1):
            part = part.float()
            for at in range(0, len(kernel), step):
                kernel[at : at + step, at:] += part[at : at + step] @ part[at:].T

    def summed(self, sketches: Tensor, weights: Tensor) -> Tensor:
        """One sum of the gradients for each column of weights."""
        return weights.T @ sketches

    def products(self, sketches: Tensor, sums: Tensor) -> Tensor:
        return sketches @ sums.T


@dataclass(frozen=True, eq=False)
class Factored(Flat):
    """Each position's slopes and inputs. Where those are few, this is smaller, and exact."""

    positions: int

    @property
    def size(self) -> int:
        return self.positions * (len(self.slopes) + len(self.inputs))

    def of(self, inputs: Tensor, slopes: Tensor) -> Tensor:
        both = torch.cat([slopes @ self.slopes, inputs @ self.inputs], 2)
        return functional.pad(both, (0, 0, 0, self.positions - both.shape[1])).flatten(1)

    def add_products(self, kernel: Tensor, sketches: Tensor) -> None:
        slopes, inputs = self._sides(sketches.float())
        count, step = len(kernel), max(_COLUMNS_AT_ONCE // 8 // self.positions**2, 1)
        for at in range(0, count, step):
            first, second = (
                side[at : at + step].flatten(0, 1) @ side[at:].flatten(0, 1).T
                for side in (slopes, inputs)
            )
            pairs = first.mul_(second).view(-1, self.positions, count - at, self.positions)
            kernel[at : at + step, at:] += pairs.sum((1, 3))

    def summed(self, sketches: Tensor, weights: Tensor) -> Tensor:
        slopes, inputs = self._sides(sketches)
        return (weights.T[..., None, None] * slopes).flatten(1, 2).mT @ inputs.flatten(0, 1)

    def products(self, sketches: Tensor, sums: Tensor) -> Tensor:
        slopes, inputs = self._sides(sketches)
        return torch.stack([((slopes @ each) * inputs).sum((1, 2)) for each in sums], 1)

    def _sides(self, sketches: Tensor) -> tuple[Tensor, Tensor]:
        both = sketches.unflatten(1, (self.positions, -1))
        return both[..., : len(self.slopes)], both[..., len(self.slopes) :]


def sketch_for(
    slopes: Tensor, inputs: Tensor, positions: int, size: int, generator: torch.Generator
) -> Flat:
    """From the two whiteners. The product of two sketches takes at most `size` steps."""
    n_slopes, n_inputs = len(slopes), len(inputs)
    if positions**2 * (n_slopes + n_inputs) <= min(size, n_slopes * n_inputs):
        return Factored(slopes, inputs, positions)
    kept = min(n_inputs, max(math.isqrt(size), size // n_slopes))
    inputs = _narrowed(inputs, kept, generator)
    return Flat(_narrowed(slopes, min(n_slopes, size // kept), generator), inputs)


def _narrowed(basis: Tensor, kept: int, generator: torch.Generator) -> Tensor:
    """To random directions, which keep products on average."""
    if kept == (width := len(basis)):
        return basis
    directions = torch.linalg.qr(torch.randn(width, kept, generator=generator))[0]
    return basis @ directions.to(basis) * (width / kept) ** 0.5
