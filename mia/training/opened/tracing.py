"""The parts of each record's gradient, in the last layers of any torch network."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mia.arrays import Ints
from mia.data.modalities.images import View
from mia.data.records import Records
from mia.training.open_network import OpenNetwork, slope_of
from mia.training.opened.graph import Lookup, Product, products_in, slopes_at
from mia.training.weights import Lookups, Trace, Use

# Of a forward pass's arithmetic. A network memorises in its last layers, which cost least to read.
_SHARE_READ, _SHARE_READ_IF_TUNED, _FEWEST_READ = 0.3, 0.55, 3
_PROBED = 3  # records


class Layer(NamedTuple):
    """How one weight is used."""

    product: Product
    positions: int  # of a record
    is_batch_first: bool  # otherwise the rows go by position first, as in torch's attention

    def by_record(self, rows: Tensor, count: int) -> Tensor:
        if self.is_batch_first:
            return rows.unflatten(0, (count, -1))
        return rows.unflatten(0, (-1, count)).transpose(0, 1)


def layers_of(network: OpenNetwork, records: Records) -> dict[str, Layer]:
    """Those that are worth reading, the last first."""
    weights = dict(network.module.named_parameters())
    usable = {n: w for n, w in weights.items() if w.ndim > 1 and w.is_floating_point()}
    changed = {n: w for n, w in usable.items() if _change(network, n, w).any()}
    found = _probed(network, records.take(slice(_PROBED)), usable)
    costs = {
        name: layer.positions * weights[name].numel() * (not isinstance(layer.product, Lookup))
        for name, layer in found.items()
    }
    left = sum(costs.values()) * (_SHARE_READ_IF_TUNED if network.starts else _SHARE_READ)
    chosen: dict[str, Layer] = {}
    for name, layer in found.items():
        left -= costs[name] * (name in changed)
        is_cheap = layer.positions == 1 or not costs[name]
        if name in changed and (left >= 0 or is_cheap or len(chosen) < _FEWEST_READ):
            chosen[name] = layer
    return chosen


def _probed(network: OpenNetwork, few: Records, weights: dict[str, Any]) -> dict[str, Layer]:
    """Only one record's outputs are pulled, which shows whose rows are whose."""
    outputs, products = _forward(network, next(iter(network.batches(few))), weights)
    if not products:
        return {}
    slope, count = torch.zeros_like(outputs), len(outputs)
    slope[-1] = torch.randn(outputs.shape[1:], generator=torch.Generator().manual_seed(0))
    layers: dict[str, Layer] = {}
    for product, slopes in zip(products, slopes_at(products, outputs, slope), strict=True):
        moved = product.parts(slopes)[1].any(dim=1)
        # A position's embedding is no record's, and an expert gets only some rows.
        for is_batch_first in (True, False) if len(moved) % count == 0 else ():
            layer = Layer(product, len(moved) // count, is_batch_first)
            if moved.any() and not layer.by_record(moved, count)[:-1].any():
                layers.setdefault(product.weight, layer)
    return layers


@torch.enable_grad()
def _forward(
    network: OpenNetwork, inputs: Any, weights: Mapping[str, Tensor]
) -> tuple[Tensor, list[Product]]:
    for name, weight in network.module.named_parameters():
        weight.requires_grad_(name in weights)
    outputs = network.forward(inputs)
    return outputs, products_in(outputs, weights)


def _change(network: OpenNetwork, name: str, weight: Tensor) -> Tensor:
    """Where the start is unknown, the weight stands in: a random start is only noise in it."""
    weight = weight.detach()
    if (start := network.starts.get(name)) is None:
        return weight.float()
    return weight.float() - start.to(weight).float()


@dataclass(frozen=True, eq=False)
class TracedNetwork:
    network: OpenNetwork
    read: dict[str, Layer]
    views: Sequence[View]
    may_be_low_rank: bool = False

    @classmethod
    def of(cls, network: OpenNetwork, records: Records) -> "TracedNetwork":
        return cls(network, layers_of(network, records), network.trained_views(records))

    @property
    def layers(self) -> Mapping[str, Callable[[], Tensor]]:
        return {n: partial(self._added, n) for n in self.read if n not in self.matrices}

    @property
    def matrices(self) -> Mapping[str, Callable[[], Tensor]]:
        names = (name for name, layer in self.read.items() if isinstance(layer.product, Lookup))
        return {name: partial(self._added, name) for name in names}

    def _added(self, name: str) -> Tensor:
        weight = dict(self.network.module.named_parameters())[name]
        return self.read[name].product.matrix(_change(self.network, name, weight))

    def positions(self, records: Records) -> Ints:
        usual = np.median([layer.positions for layer in self.read.values()])
        return np.full(len(records), int(usual) * len(self.views))

    def traces(self, records: Records, layers: Sequence[str]) -> Iterator[Trace]:
        weights = dict(self.network.module.named_parameters())
        weights = {name: weights[name] for name in (*layers, *self.matrices)}
        start, streams = 0, (self.network.batches(records.viewed(view)) for view in self.views)
        for of_each_view in zip(*streams, strict=True):
            parts: dict[str, list[Sequence[Tensor]]] = defaultdict(list)
            for inputs in of_each_view:
                outputs, products = _forward(self.network, inputs, weights)
                rows = np.arange(start, start + len(outputs))
                slopes = slopes_at(products, outputs, slope_of(outputs, records.take(rows)))
                for product, own in zip(products, slopes, strict=True):
                    layer, both = self.read[product.weight], product.parts(own)
                    if type(product) is type(layer.product) and len(both[0]) % len(rows) == 0:
                        parts[product.weight].append([layer.by_record(x, len(rows)) for x in both])
            uses = {
                name: Use(*(torch.cat(side, 1) for side in zip(*own, strict=True)))
                for name, own in parts.items()
            }
            lookups = {n: _lookups(n, rows, uses.pop(n)) for n in self.matrices if n in uses}
            yield Trace(rows, uses, lookups)
            start += len(rows)


def _lookups(name: str, records: Ints, use: Use) -> Lookups:
    moved = use.slopes.any(dim=2)  # padding does not
    owners = records[moved.nonzero()[:, 0].cpu().numpy()]
    return Lookups(name, owners, use.inputs[moved][:, 0].cpu().numpy(), use.slopes[moved].float())
