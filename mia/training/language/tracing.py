"""The parts of each text's gradient, from one backward pass for a whole batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mia.arrays import Ints
from mia.data.records import Records
from mia.training.language.batches import Batch, batches_of
from mia.training.language.changes import INPUTS, OUTPUTS, Changes, start_of
from mia.training.language.network import Network, loss_slope
from mia.training.language.wording import Encoded
from mia.training.taps import tapped
from mia.training.weights import Lookups, Trace, Use

# Of the way from the base to the tuned model. Most of it is covered early in training.
_WHERE_MET = 0.75


@dataclass(frozen=True, eq=False)
class Traced(ABC):
    module: Any
    changes: Changes

    @property
    def layers(self) -> Mapping[str, Callable[[], Tensor]]:
        return self.changes.layers

    @property
    def matrices(self) -> Mapping[str, Callable[[], Tensor]]:
        return self.changes.matrices

    @property
    def may_be_low_rank(self) -> bool:
        return all(each is not None and each.ndim > 1 for each in self.changes.starts.values())

    def positions(self, records: Records) -> Ints:
        size = records.modality.batch_size(records.features)
        parts = (records.take(slice(at, at + size)) for at in range(0, len(records), size))
        return np.concatenate([*map(self._lengths, parts)])

    def traces(self, records: Records, layers: Sequence[str]) -> Iterator[Trace]:
        watched = {name: self.module.get_submodule(name) for name in layers}
        if INPUTS in self.changes.matrix_of:
            watched[INPUTS] = self.module.get_input_embeddings()
        return self._traces(records, watched)

    @abstractmethod
    def _lengths(self, records: Records) -> list[int]: ...

    @abstractmethod
    def _traces(self, records: Records, watched: dict[str, Any]) -> Iterator[Trace]: ...

    @cached_property
    def _midway(self) -> dict[str, Tensor]:
        """Between the base and the tuned model, where the average member was met."""
        weights = {name: weight.detach() for name, weight in self.module.named_parameters()}
        for name in weights.keys() & self.changes.starts.keys():
            weights[name] = start_of(weights[name], self.changes.starts[name]).lerp(
                weights[name], _WHERE_MET
            )
        return weights

    def _trace(
        self, records: Ints, ids: Tensor, present: Tensor, found: dict[str, tuple[Tensor, Tensor]]
    ) -> Trace:
        uses, lookups = {}, {}
        for name, (inputs, slopes) in found.items():
            # An expert of a mixture gets only some tokens, and nothing says whose.
            if slopes.shape[:-1].numel() == present.numel():
                shaped = (each.reshape(*ids.shape, -1) for each in (inputs, slopes))
                uses[name] = Use(*(each.to(ids.device) * present[..., None] for each in shaped))
        if embedded := uses.pop(INPUTS, None):
            lookups[INPUTS] = self._lookups(
                INPUTS, records, present, ids[present], embedded.slopes[present]
            )
        return Trace(records, uses, lookups)

    def _lookups(
        self, use: str, records: Ints, where: Tensor, rows: Tensor, slopes: Tensor
    ) -> Lookups:
        owners = records[where.nonzero()[:, 0].cpu().numpy()]
        return Lookups(self.changes.matrix_of[use], owners, rows.cpu().numpy(), slopes.float())


@dataclass(frozen=True, eq=False)
class TracedLm(Traced):
    encoded: Callable[[Records], list[Encoded]]
    window: int

    def _lengths(self, records: Records) -> list[int]:
        return [len(each.ids) - 1 for each in self.encoded(records)]

    def _traces(self, records: Records, watched: dict[str, Any]) -> Iterator[Trace]:
        network = Network(self.module, weights=self._midway)
        for batch in batches_of(self.encoded(records), self.window, network.device, True):
            yield self._of_batch(network, batch, watched)

    @torch.enable_grad()
    def _of_batch(self, network: Network, batch: Batch, watched: dict[str, Any]) -> Trace:
        with tapped(watched) as taps:
            hidden = network.hidden(batch.inputs)[batch.scored]
        log_p, slope = loss_slope(network, hidden, batch.targets)
        trace = self._trace(batch.records, batch.inputs, batch.present, taps.slopes(hidden, slope))
        if OUTPUTS in self.changes.matrix_of:
            pulls = hidden.detach() * -log_p.expm1()[:, None]
            trace.lookups[OUTPUTS] = self._lookups(
                OUTPUTS, batch.records, batch.scored, batch.targets, pulls
            )
        return trace
