"""A multilayer perceptron whose weights come from elsewhere."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from mia.data.records import Records
from mia.runtime.devices import seeded
from mia.training.open_network import OpenNetwork

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "logistic": nn.Sigmoid, "identity": nn.Identity}
_AT_ONCE = 1024


def dense_network(
    layers: Iterable[tuple[Any, Any]],
    activation: str,
    encode: Callable[[Records], Any],
    restore: Callable[[Tensor], Tensor] = lambda outputs: outputs,
) -> OpenNetwork:
    """`layers` are each weight, as (inputs, outputs), with its bias."""
    module = nn.Sequential()
    for weight, bias in layers:
        with seeded(0), torch.no_grad():
            layer = nn.Linear(*weight.shape)
            layer.weight.copy_(torch.as_tensor(weight).T)
            layer.bias.copy_(torch.as_tensor(bias).flatten())
        module.extend([_ACTIVATIONS[activation](), layer] if len(module) else [layer])

    def batches(records: Records) -> Iterable[Tensor]:
        for at in range(0, len(records), _AT_ONCE):
            yield torch.tensor(encode(records.take(slice(at, at + _AT_ONCE))), dtype=torch.float32)

    return OpenNetwork(module.eval(), batches, lambda inputs: restore(module(inputs)))
