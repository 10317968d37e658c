"""A trained network with the encoder of its inputs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.runtime.devices import full_float32, prepare_device
from mia.training.base import Curves
from mia.training.recipe import NetworkRecipe
from mia.training.stack import MlpStack, Weights


@dataclass(frozen=True)
class TrainedNetwork:
    recipe: NetworkRecipe
    encoder: Encoder
    weights: Weights
    curves: Curves

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        save_file(self.weights, folder / "weights.safetensors")

    @classmethod
    def load(cls, folder: Path, recipe: NetworkRecipe) -> Self:
        return cls(recipe, Encoder.load(folder), load_file(folder / "weights.safetensors"), {})

    def encode(self, records: Records) -> Tensor:
        return torch.from_numpy(self.encoder.transform(records.features))

    @torch.inference_mode()
    @full_float32()
    def forward(self, inputs: Tensor) -> Tensor:
        device = prepare_device(self.recipe.hardware)
        return self._stack.to(device)(inputs.to(device)[None])[0].cpu()

    @cached_property
    def _stack(self) -> MlpStack:
        return MlpStack([self.weights], self.recipe.activation)


def label_tensor(records: Records) -> Tensor:
    return torch.from_numpy(records.labels.astype(np.int64))
