"""Image classifiers: building, training or loading, and querying."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mia.arrays import Floats
from mia.data.modalities.images import Images
from mia.data.records import Records
from mia.models.vision import architectures, zoo
from mia.models.vision.recipe import LIBRARIES, ClassifierSettings
from mia.models.vision.torchvision_zoo import as_published
from mia.runtime.devices import prepare_device, seeded
from mia.training.base import BatchLoss, Curves
from mia.training.images import network
from mia.training.images.feed import Feed
from mia.training.images.inputs import Transform
from mia.training.images.loop import ImageTraining
from mia.training.images.preprocessing import Preprocessing
from mia.training.network import label_tensor
from mia.training.open_network import OpenNetwork, batch_size_for
from mia.training.opened.starts import starts_in

_WHITENING_IMAGES = 1000


@dataclass(frozen=True)
class ImageClassifier:
    recipe: ClassifierSettings
    module: nn.Module
    preprocessing: Preprocessing
    n_outputs: int | None  # None: the published classifier
    columns: list[int] | None = None  # of the dataset's classes among that classifier's
    curves: Curves = field(default_factory=dict)

    def logits(self, records: Records) -> Floats:
        logits = self._querier(self.recipe.images_of(records))
        return logits if self.columns is None else logits[:, self.columns]

    @cached_property
    def _querier(self) -> network.Querier:
        hardware = self.recipe.hardware
        if self.recipe.is_trained and hardware.precision == "auto":  # as their owner asks them
            hardware = dataclasses.replace(hardware, precision="float32")
        return network.Querier(self.module, self.preprocessing, hardware)

    def opened(self) -> AbstractContextManager[OpenNetwork]:
        recipe, device = self.recipe, prepare_device(self.recipe.hardware)
        module, starts = network.placed(copy.deepcopy(self.module), device).eval(), {}
        if recipe.starts_pretrained:
            with seeded(0):
                base = recipe.module(self.preprocessing.size, None, True)
            starts = starts_in(base.parameters(), module)

        def batches(records: Records) -> Iterator[Tensor]:
            transform = Transform(self.preprocessing, images := recipe.images_of(records), device)
            rows = torch.arange(len(images)).split(batch_size_for(3 * transform.size**2, device))
            for pixels in Feed(images, transform.side, recipe.hardware, device).batches(rows):
                yield transform.plain(pixels.to(device))

        def forward(images: Tensor) -> Tensor:
            return network.forward(module, images, bfloat16=False)[:, self.columns or slice(None)]

        return OpenNetwork(module, batches, forward, starts).in_use()

    def save(self, folder: Path) -> None:
        settings = {"n_outputs": self.n_outputs, "columns": self.columns}
        network.save(folder, self.module, self.preprocessing, **settings)

    @classmethod
    def load(
        cls,
        folder: Path,
        recipe: ClassifierSettings,
        adapt: Callable[[nn.Module], nn.Module] | None = None,
    ) -> Self:
        weights, preprocessing, settings = network.load(folder)
        with seeded(0):
            module = recipe.module(preprocessing.size, settings["n_outputs"], False)
        module = adapt(module) if adapt else module
        module.load_state_dict(weights)
        return cls(recipe, module, preprocessing, **settings)


class ClassifierTraining(ImageTraining):
    own_loss: BatchLoss | None = None

    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels, smoothing = self.targets["labels"][rows], self.schedule.label_smoothing
        if self.own_loss:
            return self.own_loss(outputs, labels)
        return functional.cross_entropy(outputs, labels, label_smoothing=smoothing)


def untrained_classifier(
    recipe: ClassifierSettings, records: Records, seed: int
) -> ImageClassifier:
    preprocessing = _preprocessing(recipe, recipe.images_of(records))
    n_outputs = None if recipe.weights in LIBRARIES else len(records.classes)
    with seeded(seed):
        module = recipe.module(
            preprocessing.size, n_outputs, recipe.starts_pretrained or not n_outputs
        )
    columns = None if n_outputs else zoo.columns_of(module, records.classes)
    return ImageClassifier(recipe, module, preprocessing, n_outputs, columns)


def fit_classifier(
    recipe: ClassifierSettings,
    records: Records,
    seed: int,
    checkpoint: Path | None,
    loss: BatchLoss | None = None,
) -> ImageClassifier:
    model = untrained_classifier(recipe, records, seed)
    for file in recipe.files:
        zoo.assign(as_published(model.module), zoo.read_weights(file), file, whole=True)
    if recipe.is_trained:
        return model
    images = recipe.images_of(records)
    fit_whitener(model, images)
    training = ClassifierTraining(
        model.module, model.preprocessing, images, recipe.schedule, recipe.hardware, seed
    )
    training.targets["labels"] = label_tensor(records)
    training.own_loss = loss
    training.run(checkpoint)
    return dataclasses.replace(model, curves=training.curves)


def _preprocessing(recipe: ClassifierSettings, images: Images) -> Preprocessing:
    usual = recipe.preprocessing(images)
    return Preprocessing(
        usual.size, recipe.crop or usual.crop, recipe.mean or usual.mean, recipe.std or usual.std
    )


def fit_whitener(model: ImageClassifier, images: Images) -> None:
    if not isinstance(model.module, architectures.FastNet):
        return
    cpu = torch.device("cpu")
    transform = Transform(model.preprocessing, images, cpu)
    rows = torch.arange(min(len(images), _WHITENING_IMAGES))
    [pixels] = Feed(images, transform.side, model.recipe.hardware, cpu).batches([rows])
    model.module.fit_whitener(transform.plain(pixels))
