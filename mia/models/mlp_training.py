"""MLP classifiers, trained as a stack."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mia.arrays import Floats
from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.tasks.logits import with_two_columns
from mia.training.network import TrainedNetwork
from mia.training.recipe import NetworkRecipe
from mia.training.stack import MlpStack, Weights, initial_weights
from mia.training.stack_loop import StackTraining


class MlpModel(TrainedNetwork):
    def logits(self, records: Records) -> Floats:
        return with_two_columns(self.forward(self.encode(records)).numpy())


def padded_logits(logits: Tensor) -> Tensor:
    return functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def encoder_for(recipe: NetworkRecipe, records: Records) -> Encoder:
    encoder = Encoder.fit(records.features)
    if not recipe.standardises:
        n = len(encoder.centre)
        return dataclasses.replace(encoder, centre=[0.0] * n, scale=[1.0] * n)
    return encoder


def untrained(
    recipe: NetworkRecipe, encoder: Encoder, n_classes: int, generator: torch.Generator
) -> Weights:
    sgd = recipe.plain_sgd
    n_outputs = 1 if sgd and n_classes == 2 else n_classes
    return initial_weights([encoder.width, *recipe.hidden, n_outputs], generator, glorot=sgd)


class MlpTraining(StackTraining):
    def __init__(
        self, stack: MlpStack, recipe: NetworkRecipe, inputs: Tensor, labels: Tensor
    ) -> None:
        super().__init__(stack, recipe)
        n_networks, n_records = labels.shape
        self.inputs = nn.Buffer(inputs.flatten(0, 1), persistent=False)
        self.labels = nn.Buffer(labels.flatten(), persistent=False)
        self.offsets = nn.Buffer(torch.arange(n_networks)[:, None] * n_records, persistent=False)

    def losses(self, rows: Tensor) -> Tensor:
        flat = (rows + self.offsets).flatten()
        logits = padded_logits(
            self.stack(self.inputs.index_select(0, flat).unflatten(0, rows.shape))
        )
        losses = functional.cross_entropy(logits.flatten(0, 1), self.labels[flat], reduction="none")
        return losses.view(rows.shape).mean(1)


def train_mlps(
    recipe: NetworkRecipe, datasets: Sequence[Records], seeds: Sequence[int]
) -> list[MlpModel]:
    """One classifier per dataset. The datasets are equal in size."""
    n_records, n_classes = len(datasets[0]), len(datasets[0].classes)
    encoders = [encoder_for(recipe, records) for records in datasets]
    inputs = np.zeros((len(datasets), n_records, max(e.width for e in encoders)), np.float32)
    for padded, encoder, records in zip(inputs, encoders, datasets, strict=True):
        padded[:, : encoder.width] = encoder.transform(records.features)
    labels = np.stack([records.labels for records in datasets]).astype(np.int64)

    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    networks = [
        untrained(recipe, encoder, n_classes, generator)
        for encoder, generator in zip(encoders, generators, strict=True)
    ]
    stack = MlpStack(networks, recipe.activation)
    training = MlpTraining(stack, recipe, torch.from_numpy(inputs), torch.from_numpy(labels))
    training.run(n_records, generators)
    curves = np.transpose(training.epoch_losses).tolist()
    return [
        MlpModel(recipe, encoder, stack.network(index), {"train_loss": curves[index]})
        for index, encoder in enumerate(encoders)
    ]
