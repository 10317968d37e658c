"""A pretrained network, fine-tuned to predict the distribution of a non-member's signal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from mia.arrays import Floats
from mia.attacks.regressors.embedder import Embedder
from mia.attacks.regressors.head import Head, levels_of
from mia.attacks.regressors.settings import FineTuningSettings
from mia.data.batches import in_batches
from mia.data.records import Records
from mia.runtime.devices import full_float32, seeded
from mia.training.base import Curves
from mia.training.images import distributed, network
from mia.training.images.loop import ImageTraining
from mia.training.network import label_tensor
from mia.training.regression import Prune, SignalData, has_stalled


class Top(nn.Module):
    """From the backbone's embedding and the label to the family's outputs."""

    def __init__(self, width: int, hidden: tuple[int, ...], head: Head) -> None:
        super().__init__()
        self.head = head
        widths = [width + head.n_classes, *hidden]
        self.hidden = nn.Sequential(
            *(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU()))
        )
        self.last = nn.Linear(widths[-1], head.n_outputs + head.n_classes)

    def forward(self, embeddings: Tensor, labels: Tensor) -> Tensor:
        last_layer = self.last(self.hidden(self.head.inputs(embeddings, labels)))
        return self.head.outputs(last_layer if self.training else last_layer.double(), labels)

    @torch.no_grad()
    @full_float32()
    def predict(self, embed: Callable[[Records], Floats], records: Records) -> Floats:
        inputs = torch.from_numpy(embed(records)), label_tensor(records)
        return self.eval()(*(part.to(self.last.weight.device) for part in inputs)).cpu().numpy()


@dataclass(frozen=True)
class ImageSignalModel:
    embedder: Embedder
    top: Top
    curves: Curves = field(default_factory=dict)

    def predict(self, records: Records) -> Floats:
        return self.top.predict(self.embedder.predict, records)

    def save(self, folder: Path) -> None:
        network.save(folder, _joined(self.embedder.module, self.top), self.embedder.preprocessing)
        self.top.head.save(folder)

    @classmethod
    def load(cls, folder: Path, recipe: FineTuningSettings) -> Self:
        weights, preprocessing, _ = network.load(folder)
        embedder = Embedder.created(recipe, preprocessing, download=False)
        with seeded(0):
            top = Top(embedder.width, recipe.hidden, Head.load(folder))
        _joined(embedder.module, top).load_state_dict(weights)
        return cls(embedder, top)


class FineTuning(ImageTraining):
    """Keeps the weights of the best epoch, and stops once it lies `patience` epochs back."""

    gradient_clip = 1.0

    def __init__(
        self,
        model: ImageSignalModel,
        recipe: FineTuningSettings,
        data: SignalData,
        seed: int,
        prune: Prune | None,
    ) -> None:
        embedder, images = model.embedder, recipe.images_of(data.train)
        super().__init__(
            embedder.module, embedder.preprocessing, images, recipe.schedule, recipe.hardware, seed
        )
        self.top, self.recipe, self.data = model.top, recipe, data
        self.should_prune, self.pruned = prune, False
        signal = torch.tensor(data.train_signal).float()
        self.targets = {
            "labels": label_tensor(data.train),
            "signal": signal,
            "fpr": levels_of(data),
        }
        # The last layer starts at zero, so no image needs to be read to know the first loss.
        marginal = self.top.predict(
            lambda one: np.zeros((1, embedder.width), np.float32), data.train.take(slice(1))
        )
        self.first_loss = data.validation_loss(marginal.repeat(len(data.validation), axis=0))
        self.curves["validation_loss"] = []
        self.kept = network.weights_of(self)

    @property
    def finished(self) -> bool:
        losses = [self.first_loss, *self.curves["validation_loss"]]
        return super().finished or self.pruned or has_stalled(losses, self.recipe.patience)

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        predicted = self.top(outputs, self.targets["labels"][rows])
        return self.top.head.loss(predicted, self.targets["signal"][rows], self.targets["fpr"])

    def after_epoch(self) -> None:
        loss = self.data.validation_loss(self._validation_outputs())
        if loss < min([self.first_loss, *self.curves["validation_loss"]]):
            self.kept = network.weights_of(self)
        self.curves["validation_loss"].append(loss)
        self.pruned = bool(self.should_prune and self.should_prune(loss))

    def _validation_outputs(self) -> Floats:
        """Each device takes its own rows, with none padded or repeated."""
        query = network.Querier(self.network, self.preprocessing, self.hardware, [self.device])

        def embed(batch: Records) -> Floats:
            return query(self.recipe.images_of(batch))

        validation = self.data.validation
        rows = np.array_split(np.arange(len(validation)), len(self.devices))[self.global_rank]
        own: Floats = np.empty((0, self.top.head.n_outputs))
        if len(rows):
            own = in_batches(lambda batch: self.top.predict(embed, batch), validation.take(rows))
        return np.concatenate(distributed.gather(own) if len(self.devices) > 1 else [own])


def fine_tune(
    recipe: FineTuningSettings,
    data: SignalData,
    seed: int,
    checkpoint: Path | None = None,
    prune: Prune | None = None,
) -> ImageSignalModel:
    embedder, head = Embedder.pretrained(recipe), Head.of(data)
    with seeded(seed):
        top = Top(embedder.width, recipe.hidden, head)
    nn.init.zeros_(top.last.weight)
    top.last.bias.data = head.marginal_bias(data)
    training = FineTuning(ImageSignalModel(embedder, top), recipe, data, seed, prune)
    training.run(checkpoint)
    training.load_state_dict(training.kept)
    return ImageSignalModel(embedder, top, training.curves)


def _joined(backbone: nn.Module, top: Top) -> nn.Module:
    return nn.ModuleDict({"network": backbone, "top": top})
