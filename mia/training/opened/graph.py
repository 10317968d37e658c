"""The products with weights in one forward pass, read from torch's record of it.

Hooks would miss what is no layer's `forward`: attention's projections, functional calls, and all of
a scripted or exported module.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge
from torch.nn import functional

MAX_INPUTS = 1024  # of a convolution's patch that are read
_LINEAR = {"AddmmBackward0": ("_saved_mat1", 2), "MmBackward0": ("_saved_self", 1)}
_CONVOLUTION, _EMBEDDING = "ConvolutionBackward0", "EmbeddingBackward0"
_TRANSPOSING = ("TBackward0", "TransposeBackward0", "PermuteBackward0")


@dataclass(frozen=True, eq=False)
class Product:
    """A linear layer's inputs have one row for each record and position, in some order."""

    weight: str
    node: Any
    inputs: Tensor
    is_transposed: bool = False  # the weight is stored as (inputs, outputs)

    def matrix(self, weight: Tensor) -> Tensor:
        """The part of the weight that is read, as (outputs, inputs)."""
        return weight.T if self.is_transposed else weight

    def parts(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and slopes, each with one row a use of the weight."""
        return self.inputs, slopes


class Lookup(Product):
    def parts(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        return self.inputs.reshape(-1, 1), slopes.reshape(-1, slopes.shape[-1])


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Product):
    """Of its first group, as many channels as make a patch that can be whitened."""

    shape: torch.Size  # of the weight
    geometry: Sequence[tuple[int, int, int]]  # stride, padding and dilation along each axis
    groups: int

    def matrix(self, weight: Tensor) -> Tensor:
        taps, channels = self._read
        return weight[: len(weight) // self.groups, :channels].flatten(2)[..., taps].flatten(1)

    def parts(self, slopes: Tensor) -> tuple[Tensor, Tensor]:
        taps, channels = self._read
        patches = self._patches(self.inputs[:, :channels])
        patches = patches if taps.all() else patches[..., taps]
        slopes = slopes[:, : slopes.shape[1] // self.groups].movedim(1, -1)
        return patches.flatten(1), slopes.reshape(len(patches), -1)

    @property
    def _read(self) -> tuple[Tensor, int]:
        """On a small map, some taps of the kernel only ever meet the padding."""
        taps = self._patches(torch.ones_like(self.inputs[:1, :1])).any(dim=0)[0]
        return taps, min(max(MAX_INPUTS // int(taps.sum()), 1), self.shape[1])

    def _patches(self, inputs: Tensor) -> Tensor:
        """(records and positions, channels, taps)."""
        pads = [pad for _, pad, _ in reversed(self.geometry) for _ in range(2)]
        windows, sizes = functional.pad(inputs, pads), self.shape[2:]
        for axis, (size, (stride, _, gap)) in enumerate(zip(sizes, self.geometry, strict=True), 2):
            windows = windows.unfold(axis, gap * (size - 1) + 1, stride)[..., ::gap]
        return windows.movedim(1, 1 + len(sizes)).reshape(-1, inputs.shape[1], math.prod(sizes))


def products_in(outputs: Tensor, weights: Mapping[str, Tensor]) -> list[Product]:
    """Those with any of these weights, the last first."""
    names = {id(weight): name for name, weight in weights.items()}
    nodes = sorted(_nodes(outputs.grad_fn), key=lambda node: -node._sequence_nr())
    return [product for node in nodes if (product := _product(node, names))]


def slopes_at(products: Sequence[Product], outputs: Tensor, slope: Tensor) -> Sequence[Tensor]:
    """At each product's result. No gradient of a weight is formed."""
    edges = [GradientEdge(product.node, 0) for product in products]
    return torch.autograd.grad(outputs, edges, slope)


def _nodes(root: Any) -> Iterator[Any]:
    seen, waiting = {None, root}, [root] if root else []
    while waiting:
        yield (node := waiting.pop())
        waiting += (new := {each for each, _ in node.next_functions} - seen)
        seen |= new


def _product(node: Any, names: Mapping[int, str]) -> Product | None:
    kind = node.name()
    saved, place = _LINEAR.get(kind, ("", {_CONVOLUTION: 1, _EMBEDDING: 0}.get(kind)))
    if place is None:
        return None
    source, is_transposed = node.next_functions[place][0], True
    while source and source.name() in _TRANSPOSING:
        source, is_transposed = source.next_functions[0][0], not is_transposed
    if not (name := names.get(id(weight := getattr(source, "variable", None)))):
        return None
    assert weight is not None
    if kind in _LINEAR:
        return Product(name, node, getattr(node, saved).detach(), is_transposed)
    if kind == _EMBEDDING:
        return Lookup(name, node, node._saved_indices)
    # A depthwise filter has too few weights to tell records apart.
    if node._saved_transposed or len(weight) == node._saved_groups > 1:
        return None
    sizes = node._saved_stride, node._saved_padding, node._saved_dilation
    geometry = [(stride, pad, gap) for stride, pad, gap in zip(*sizes, strict=True)]
    return Convolution(
        name,
        node,
        node._saved_input.detach(),
        shape=weight.shape,
        geometry=geometry,
        groups=node._saved_groups,
    )
