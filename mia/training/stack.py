"""Several MLPs of one shape, computed as one.

A small network spends most of a step on overhead. A stack pays it once for all its networks,
which share no weight and no data: each gets the gradients that it would get alone.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

Weights = dict[str, Tensor]  # one network: "0.weight" (in, out), "0.bias" (1, out), "1.weight"...

_ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_}


def initial_weights(
    widths: Sequence[int], generator: torch.Generator, glorot: bool = False
) -> Weights:
    """Uniform within 1 / sqrt(inputs), as `nn.Linear` starts; or Glorot's, as Keras does."""
    weights = {}
    for layer, (n_in, n_out) in enumerate(pairwise(widths)):
        for name, rows in (("weight", n_in), ("bias", 1)):
            uniform = torch.empty(rows, n_out).uniform_(-1, 1, generator=generator)
            weights[f"{layer}.{name}"] = uniform / n_in**0.5
        if glorot:
            weights[f"{layer}.weight"] *= (6 * n_in / (n_in + n_out)) ** 0.5
            weights[f"{layer}.bias"].zero_()
    return weights


class MlpStack(nn.Module):
    def __init__(self, networks: Sequence[Mapping[str, Tensor]], activation: str) -> None:
        super().__init__()
        self.activation = _ACTIVATIONS[activation]
        # Networks may differ in their inputs; the narrower ones are padded with zeros.
        self.input_widths = [len(network["0.weight"]) for network in networks]
        layers = range(sum(name.endswith(".weight") for name in networks[0]))
        self.weights = nn.ParameterList(
            _stack_padded([network[f"{layer}.weight"] for network in networks]) for layer in layers
        )
        self.biases = nn.ParameterList(
            torch.stack([network[f"{layer}.bias"] for network in networks]) for layer in layers
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """(networks, batch, inputs) to (networks, batch, outputs)."""
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            inputs = torch.baddbmm(bias, self.activation(inputs) if layer else inputs, weight)
        return inputs

    def network(self, index: int) -> Weights:
        """A copy of one network's weights, on the CPU."""
        weights = {}
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            weights[f"{layer}.weight"], weights[f"{layer}.bias"] = weight[index], bias[index]
        weights["0.weight"] = weights["0.weight"][: self.input_widths[index]]
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}


def _stack_padded(matrices: Sequence[Tensor]) -> Tensor:
    rows = max(len(matrix) for matrix in matrices)
    return torch.stack([functional.pad(m, (0, 0, 0, rows - len(m))) for m in matrices])
