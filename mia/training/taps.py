"""Each layer's inputs, and the gradient at its outputs. No gradient of a weight is formed."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn


class Taps:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[Tensor, Tensor]] = {}

    def note(self, name: str, _: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor) -> Tensor:
        # Added, as the network may go on to change its outputs in place.
        zero = outputs.new_zeros((), requires_grad=True).expand_as(outputs)
        self._seen[name] = inputs[0].detach(), zero
        return outputs + zero

    def slopes(self, result: Tensor, slope: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        """With the inputs, for each layer that `result` depends on."""
        if not self._seen:
            return {}
        zeros = [zero for _, zero in self._seen.values()]
        found = torch.autograd.grad(result, zeros, slope, allow_unused=True)
        pairs = zip(self._seen.items(), found, strict=True)
        return {name: (inputs, own) for (name, (inputs, _)), own in pairs if own is not None}


@contextmanager
def tapped(layers: Mapping[str, nn.Module]) -> Iterator[Taps]:
    taps = Taps()
    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(partial(taps.note, name)))
        yield taps
