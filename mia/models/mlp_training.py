"""MLPs as targets and shadows, trained as a stack."""

import dataclasses
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor, nn

from mia.arrays import Floats
from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.tasks.base import Loss
from mia.tasks.regression import moments
from mia.training.base import BatchLoss
from mia.training.losses import LOSSES, padded_logits
from mia.training.network import TrainedNetwork
from mia.training.open_network import OpenNetwork
from mia.training.opened.dense import dense_network
from mia.training.recipe import NetworkRecipe
from mia.training.stack import MlpStack, Weights, initial_weights
from mia.training.stack_loop import StackTraining


class MlpModel(TrainedNetwork):
    def outputs(self, records: Records) -> Floats:
        return records.task.shaped(self._restored(self.forward(self.encode(records))).numpy())

    logits = outputs

    def opened(self) -> AbstractContextManager[OpenNetwork]:
        weights, encoder = self.weights, self.encoder
        layers = [
            (weights[f"{layer}.weight"], weights[f"{layer}.bias"])
            for layer in range(len(self.recipe.hidden) + 1)
        ]
        return dense_network(
            layers,
            self.recipe.activation,
            lambda part: encoder.transform(part.features),
            self._restored,
        ).in_use()

    def _restored(self, outputs: Tensor) -> Tensor:
        if "scale" in self.weights:  # a regression learns standardised labels
            return self.weights["centre"] + self.weights["scale"] * outputs
        return outputs


def encoder_for(recipe: NetworkRecipe, records: Records) -> Encoder:
    encoder = Encoder.fit(records.features)
    if not recipe.standardises:
        n = len(encoder.centre)
        return dataclasses.replace(encoder, centre=[0.0] * n, scale=[1.0] * n)
    return encoder


def untrained(
    recipe: NetworkRecipe, encoder: Encoder, records: Records, generator: torch.Generator
) -> Weights:
    sgd, width = recipe.plain_sgd, len(records.classes)
    n_outputs = 1 if sgd and width == 2 and records.task.has_classes else width
    return initial_weights([encoder.width, *recipe.hidden, n_outputs], generator, glorot=sgd)


class MlpTraining(StackTraining):
    def __init__(
        self,
        stack: MlpStack,
        recipe: NetworkRecipe,
        inputs: Tensor,
        labels: Tensor,
        loss: Loss | BatchLoss,
    ) -> None:
        super().__init__(stack, recipe)
        (n_networks, n_records), self.loss = labels.shape[:2], loss
        self.inputs = nn.Buffer(inputs.flatten(0, 1), persistent=False)
        self.labels = nn.Buffer(labels.flatten(0, 1), persistent=False)
        self.offsets = nn.Buffer(torch.arange(n_networks)[:, None] * n_records, persistent=False)

    def losses(self, rows: Tensor) -> Tensor:
        flat = (rows + self.offsets).flatten()
        outputs = self.stack(self.inputs.index_select(0, flat).unflatten(0, rows.shape))
        if callable(self.loss):
            batches = zip(padded_logits(outputs), self.labels[flat].view(rows.shape), strict=True)
            return torch.stack([self.loss(*batch) for batch in batches])
        return (
            LOSSES[self.loss](outputs.flatten(0, 1), self.labels[flat], reduction="none")
            .view(len(rows), -1)
            .mean(1)
        )


def train_mlps(
    recipe: NetworkRecipe,
    datasets: Sequence[Records],
    seeds: Sequence[int],
    loss: BatchLoss | None = None,
) -> list[MlpModel]:
    """One model per dataset. The datasets are equal in size."""
    n_records, task = len(datasets[0]), datasets[0].task
    encoders = [encoder_for(recipe, records) for records in datasets]
    inputs = np.zeros((len(datasets), n_records, max(e.width for e in encoders)), np.float32)
    for padded, encoder, records in zip(inputs, encoders, datasets, strict=True):
        padded[:, : encoder.width] = encoder.transform(records.features)
    labels = np.stack([records.labels for records in datasets])
    units = [] if task.has_probabilities else list(map(moments, labels))
    for own, (centre, scale) in zip(labels, units, strict=False):
        own[:] = (own - centre) / scale
    labels = labels.astype(np.int64 if task.has_classes else np.float32)

    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    networks = [
        untrained(recipe, encoder, datasets[0], generator)
        for encoder, generator in zip(encoders, generators, strict=True)
    ]
    stack = MlpStack(networks, recipe.activation)
    training = MlpTraining(
        stack, recipe, torch.from_numpy(inputs), torch.from_numpy(labels), loss or task.loss
    )
    training.run(n_records, generators)
    curves = np.transpose(training.epoch_losses).tolist()
    trained = [stack.network(index) for index in range(len(datasets))]
    for weights, (centre, scale) in zip(trained, units, strict=False):
        weights["centre"], weights["scale"] = torch.tensor(centre), torch.tensor(scale)
    return [
        MlpModel(recipe, encoder, trained[index], {"train_loss": curves[index]})
        for index, encoder in enumerate(encoders)
    ]
