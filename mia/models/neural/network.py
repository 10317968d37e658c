"""A trained network with the encoder of its inputs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from mia.data.records import Records
from mia.models.base import Curves
from mia.models.encoding import Encoder
from mia.models.neural.devices import prepare_device
from mia.models.neural.stack import MlpStack, Weights

if TYPE_CHECKING:
    from mia.models.mlp import _Network


@dataclass(frozen=True)
class TrainedNetwork:
    recipe: "_Network"
    encoder: Encoder
    weights: Weights
    curves: Curves

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        save_file(self.weights, folder / "weights.safetensors")

    @classmethod
    def load(cls, folder: Path, recipe: "_Network") -> Self:
        return cls(recipe, Encoder.load(folder), load_file(folder / "weights.safetensors"), {})

    def encode(self, records: Records) -> Tensor:
        return torch.from_numpy(self.encoder.transform(records.features))

    @torch.inference_mode()
    def forward(self, inputs: Tensor) -> Tensor:
        device = prepare_device(self.recipe.hardware)
        return self._stack.to(device)(inputs.to(device)[None])[0].cpu()

    @cached_property
    def _stack(self) -> MlpStack:
        return MlpStack([self.weights], self.recipe.activation)
