"""Xie and Pei's attack classifier, with adversarial training, a non-local block or a ResNet."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from mia.arrays import Floats
from mia.attacks.regressors.settings import AttackNetworkSettings
from mia.data.modalities.encoding import as_table
from mia.data.records import Records
from mia.runtime.devices import full_float32, prepare_device, seeded
from mia.training.base import Curves
from mia.training.stack_loop import StackTraining

_PGD_STEPS = 7
_CHANNELS = 16  # of a layer's units at each position of the non-local block
_ROWS_PER_QUERY = 1024
_FILE = "weights.safetensors"


class NonLocalBlock(nn.Module):
    """x + W (softmax(x x^T) x), the Gaussian form in Xie et al. 2019 (arXiv:1812.03411)."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(_CHANNELS, _CHANNELS)

    def forward(self, units: Tensor) -> Tensor:
        positions = units.unflatten(1, (-1, _CHANNELS))
        smoothed = (positions @ positions.mT / math.sqrt(_CHANNELS)).softmax(2) @ positions
        return units + self.mix(smoothed).flatten(1)


class Fold(nn.Module):
    """A vector as a grey square, filled up with zeros."""

    def forward(self, vectors: Tensor) -> Tensor:
        side = math.ceil(math.sqrt(vectors.shape[1]))
        square = functional.pad(vectors, (0, side**2 - vectors.shape[1])).view(-1, 1, side, side)
        return square.expand(-1, 3, -1, -1)


def _module(recipe: AttackNetworkSettings, width: int) -> nn.Module:
    if recipe.resnet:
        from mia.models.vision.architectures import resnet

        return nn.Sequential(Fold(), resnet(18, 1, small_stem=True))
    layers: list[nn.Module] = []
    for before, after in pairwise([width, *recipe.hidden, 1]):
        linear = nn.Linear(before, after)
        nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU()]
    if recipe.non_local:
        layers.insert(2, NonLocalBlock())
    return nn.Sequential(*layers[:-1])


@dataclass(frozen=True)
class TrainedAttackNetwork:
    recipe: AttackNetworkSettings
    module: nn.Module
    width: int
    curves: Curves = field(default_factory=dict)

    @torch.inference_mode()
    @full_float32()
    def logits(self, records: Records) -> Floats:
        device = prepare_device(self.recipe.hardware)
        module = self.module.to(device).eval()
        batches = torch.tensor(records.features).float().split(_ROWS_PER_QUERY)
        return torch.cat([module(batch.to(device)).cpu() for batch in batches]).numpy()

    def save(self, folder: Path) -> None:
        save_file(self.module.cpu().state_dict(), folder / _FILE, {"width": str(self.width)})

    @classmethod
    def load(cls, folder: Path, recipe: AttackNetworkSettings) -> Self:
        with safe_open(folder / _FILE, "pt") as file, seeded(0):
            module = _module(recipe, width := int(file.metadata()["width"]))
        module.load_state_dict(load_file(folder / _FILE))
        return cls(recipe, module, width)


class AttackTraining(StackTraining):
    def __init__(self, module: nn.Module, recipe: AttackNetworkSettings, records: Records) -> None:
        super().__init__(module, recipe)
        self.radius = recipe.pgd_radius
        self.inputs = nn.Buffer(torch.tensor(records.features).float(), persistent=False)
        self.labels = nn.Buffer(torch.tensor(records.labels).float(), persistent=False)

    def losses(self, rows: Tensor) -> Tensor:
        batch = rows[0] if rows.shape[1] > 1 else rows[0].repeat(2)  # batch norm needs two
        inputs, labels = self.inputs[batch], self.labels[batch]
        return self._loss(self._worst(inputs, labels) if self.radius else inputs, labels)[None]

    def _loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.stack(inputs)[:, 0], labels)

    def _worst(self, inputs: Tensor, labels: Tensor) -> Tensor:
        """Projected gradient descent (Madry et al. 2018) within the radius and within [0, 1]."""
        low, high = (inputs - self.radius).clamp(min=0), (inputs + self.radius).clamp(max=1)
        for _ in range(_PGD_STEPS):
            inputs = inputs.detach().requires_grad_()
            [gradient] = torch.autograd.grad(self._loss(inputs, labels), inputs)
            inputs = (inputs + self.radius / 4 * gradient.sign()).clamp(low, high)
        return inputs.detach()


def train_attack_network(
    recipe: AttackNetworkSettings, records: Records, seed: int
) -> TrainedAttackNetwork:
    width = as_table(records.features).shape[1]
    with seeded(seed):
        module = _module(recipe, width)
    training = AttackTraining(module, recipe, records)
    training.run(len(records), [torch.Generator().manual_seed(seed)])
    curves = {"train_loss": [loss for [loss] in training.epoch_losses]}
    return TrainedAttackNetwork(recipe, module, width, curves)
