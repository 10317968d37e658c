"""A torch module, with the way to ask it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mia.arrays import Floats
from mia.data.modalities.images import View
from mia.data.records import Records
from mia.runtime.devices import full_float32, seeded

_FAR_BELOW = 50
_CELLS_AT_ONCE, _FEWEST_AT_ONCE, _MOST_AT_ONCE = 1 << 19, 8, 1024
_MIRROR_TRIAL, _MIRROR_ERRORS = 512, 2.5


@dataclass(frozen=True, eq=False)
class OpenNetwork:
    module: nn.Module  # a copy in eval mode, which may be changed
    batches: Callable[[Records], Iterable[Any]]  # the inputs of consecutive records
    forward: Callable[[Any], Tensor]  # from those to logits or predictions, a row a record
    starts: Mapping[str, Tensor] = field(default_factory=dict)  # the weights before tuning

    @contextmanager
    def in_use(self) -> Iterator["OpenNetwork"]:
        # An optimised script hides its steps from the graph.
        with (
            torch.inference_mode(False),
            full_float32(),
            seeded(0),
            torch.jit.optimized_execution(False),
        ):
            yield self

    @torch.no_grad()
    def outputs(self, records: Records) -> Floats:
        """In the columns of the records' classes."""
        return as_outputs(torch.cat([*map(self.forward, self.batches(records))]), records)

    def trained_views(self, records: Records) -> tuple[View, ...]:
        """An image's mirror counts, unless the network fits the images as they are better."""
        views, trial = records.modality.views[:2], records.take(slice(_MIRROR_TRIAL))
        if len(views) == 1:
            return views
        own, mirrored = (
            trial.task.signal(self.outputs(trial.viewed(view)), trial.labels) for view in views
        )
        gains = own - mirrored
        return (
            views[:1] if gains.mean() * len(gains) ** 0.5 >= _MIRROR_ERRORS * gains.std() else views
        )


def batch_size_for(cells: int, device: torch.device) -> int:
    """For a backward pass, from the size of one record's inputs."""
    at_once = _CELLS_AT_ONCE * (8 if device.type == "cuda" else 1)
    return min(max(at_once // cells, _FEWEST_AT_ONCE), _MOST_AT_ONCE)


def as_outputs(raw: Tensor, records: Records) -> Floats:
    shaped = records.task.shaped(raw.detach().double().cpu().numpy())
    # For classes that the model does not know.
    outputs = np.full((len(raw), len(records.classes)), shaped.min() - _FAR_BELOW)
    outputs[:, : shaped.shape[1]] = shaped
    return outputs


def slope_of(raw: Tensor, records: Records) -> Tensor:
    """The direction in which training on each record moves the outputs, however little."""
    task = records.task
    last = task.shaped(np.zeros((1, raw.shape[1]))).shape[1]
    pull = task.pull(as_outputs(raw, records), records.labels)[:, last - raw.shape[1] : last]
    return torch.from_numpy(pull / np.linalg.norm(pull, axis=1, keepdims=True).clip(1e-300)).to(raw)
