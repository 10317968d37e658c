"""The parts of each text's gradient, from one backward pass for a whole batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mia.arrays import Ints
from mia.data.batches import in_batches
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
class Traced:
    module: Any
    changes: Changes
    encoded: Callable[[Records], list[Encoded]]
    window: int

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
        return in_batches(
            lambda some: np.array([len(e.ids) - 1 for e in self.encoded(some)]), records
        ).astype(np.int64)

    def traces(self, records: Records, layers: Sequence[str]) -> Iterator[Trace]:
        watched = {name: self.module.get_submodule(name) for name in layers}
        if INPUTS in self.changes.matrix_of:
            watched[INPUTS] = self.module.get_input_embeddings()
        for batch in batches_of(self.encoded(records), self.window, self._midway.device, True):
            yield self._trace(batch, watched)

    @cached_property
    def _midway(self) -> Network:
        """Between the base and the tuned model, where the average member was met."""
        weights = {name: weight.detach() for name, weight in self.module.named_parameters()}
        for name in weights.keys() & self.changes.starts.keys():
            weights[name] = start_of(weights[name], self.changes.starts[name]).lerp(
                weights[name], _WHERE_MET
            )
        return Network(self.module, weights=weights)

    @torch.enable_grad()
    def _trace(self, batch: Batch, watched: dict[str, Any]) -> Trace:
        with tapped(watched) as taps:
            hidden = self._midway.hidden(batch.inputs)[batch.scored]
        log_p, slope = loss_slope(self._midway, hidden, batch.targets)
        uses, present = {}, batch.present[..., None]
        for name, (inputs, slopes) in taps.slopes(hidden, slope).items():
            # An expert of a mixture gets only some tokens, and nothing says whose.
            if slopes.shape[:-1].numel() == present.numel():
                shaped = (each.reshape(*batch.inputs.shape, -1) for each in (inputs, slopes))
                uses[name] = Use(*(each.to(present.device) * present for each in shaped))

        def lookups(use: str, where: Tensor, rows: Tensor, slopes: Tensor) -> Lookups:
            records = batch.records[where.nonzero()[:, 0].cpu().numpy()]
            return Lookups(self.changes.matrix_of[use], records, rows.cpu().numpy(), slopes.float())

        found = {}
        if embedded := uses.pop(INPUTS, None):
            where = batch.present
            found[INPUTS] = lookups(INPUTS, where, batch.inputs[where], embedded.slopes[where])
        if OUTPUTS in self.changes.matrix_of:
            pulls = hidden.detach() * -log_p.expm1()[:, None]
            found[OUTPUTS] = lookups(OUTPUTS, batch.scored, batch.targets, pulls)
        return Trace(batch.records, uses, found)
