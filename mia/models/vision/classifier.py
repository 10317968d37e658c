"""Image classifiers: building, training or loading, and querying."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from mia.arrays import Floats
from mia.data.images import Images, own_size
from mia.data.records import Records
from mia.models import convnets
from mia.models.base import Curves
from mia.models.convnets import SMALL, ConvNet
from mia.models.image_recipe import FROM_TIMM
from mia.models.neural.devices import prepare_devices, seeded
from mia.models.neural.head import labels_of
from mia.models.vision import architectures, network, zoo
from mia.models.vision.feed import Feed
from mia.models.vision.inputs import Preprocessing, Transform
from mia.models.vision.training import ImageTraining

_SMALLEST = 16  # what the networks' poolings need
_WHITENING_IMAGES = 1000


@dataclass(frozen=True)
class ImageClassifier:
    recipe: ConvNet
    module: nn.Module
    preprocessing: Preprocessing
    n_outputs: int | None  # None: timm's own classifier
    columns: list[int] | None = None  # of the dataset's classes among that classifier's
    curves: Curves = field(default_factory=dict)

    def logits(self, records: Records) -> Floats:
        images, hardware = self.recipe.images_of(records), self.recipe.hardware
        devices = prepare_devices(hardware)
        logits = network.query(self.module, self.preprocessing, images, hardware, devices)
        return logits if self.columns is None else logits[:, self.columns]

    def save(self, folder: Path) -> None:
        settings = {"n_outputs": self.n_outputs, "columns": self.columns}
        network.save(folder, self.module, self.preprocessing, **settings)

    @classmethod
    def load(
        cls, folder: Path, recipe: ConvNet, adapt: Callable[[nn.Module], nn.Module] | None = None
    ) -> Self:
        weights, preprocessing, settings = network.load(folder)
        with seeded(0):
            module = _architecture(recipe, preprocessing.size, settings["n_outputs"], False)
        module = adapt(module) if adapt else module
        module.load_state_dict(weights)
        return cls(recipe, module, preprocessing, **settings)


class ClassifierTraining(ImageTraining):
    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        labels, smoothing = self.targets["labels"][rows], self.schedule.label_smoothing
        return functional.cross_entropy(outputs, labels, label_smoothing=smoothing)


def untrained_classifier(recipe: ConvNet, records: Records, seed: int) -> ImageClassifier:
    preprocessing = _preprocessing(recipe, recipe.images_of(records))
    n_outputs = None if recipe.weights == FROM_TIMM else len(records.classes)
    fine_tunes = isinstance(recipe, convnets.Timm) and recipe.pretrained and not recipe.files
    with seeded(seed):
        module = _architecture(recipe, preprocessing.size, n_outputs, fine_tunes or not n_outputs)
    columns = None if n_outputs else zoo.columns_of(module, records.classes)
    return ImageClassifier(recipe, module, preprocessing, n_outputs, columns)


def fit_classifier(
    recipe: ConvNet, records: Records, seed: int, checkpoint: Path | None
) -> ImageClassifier:
    model = untrained_classifier(recipe, records, seed)
    for file in recipe.files:
        zoo.assign(model.module, zoo.read_weights(file), file, whole=True)
    if recipe.is_trained:
        return model
    images = recipe.images_of(records)
    fit_whitener(model, images)
    training = ClassifierTraining(
        model.module, model.preprocessing, images, recipe.schedule, recipe.hardware, seed
    )
    training.targets["labels"] = labels_of(records)
    training.run(checkpoint)
    return dataclasses.replace(model, curves=training.curves)


def _preprocessing(recipe: ConvNet, images: Images) -> Preprocessing:
    if isinstance(recipe, convnets.Timm):
        usual = zoo.preprocessing_of(recipe.name, recipe.image_size)
    else:
        size = max(own_size(images), _SMALLEST)
        size = min(size, SMALL) if isinstance(recipe, convnets.FastNet) else size
        usual = Preprocessing(recipe.image_size or size)
    given = {name: value for name in ("crop", "mean", "std") if (value := getattr(recipe, name))}
    return dataclasses.replace(usual, **given)


def _architecture(recipe: ConvNet, size: int, n_outputs: int | None, download: bool) -> nn.Module:
    if isinstance(recipe, convnets.Timm):
        return zoo.create(recipe.name, size, n_outputs, download)
    assert n_outputs
    match recipe:
        case convnets.ResNet(depth=depth, stem=stem):
            small_stem = size <= SMALL if stem == "auto" else stem == "small"
            return architectures.resnet(depth, n_outputs, small_stem)
        case convnets.WideResNet(width=width):
            return architectures.WideResNet(width, n_outputs)
        case convnets.Cnn32(pools=pools):
            return architectures.Cnn32(pools, n_outputs)
        case convnets.FastNet(width=width):
            return architectures.FastNet(width, n_outputs)
        case convnets.HistologyCnn():
            return architectures.HistologyCnn(size, n_outputs)
    raise TypeError(f"{type(recipe).__name__} names no architecture.")


def fit_whitener(model: ImageClassifier, images: Images) -> None:
    if not isinstance(model.module, architectures.FastNet):
        return
    cpu = torch.device("cpu")
    transform = Transform(model.preprocessing, images, cpu)
    rows = torch.arange(min(len(images), _WHITENING_IMAGES))
    [pixels] = Feed(images, transform.side, model.recipe.hardware, cpu).batches([rows])
    model.module.fit_whitener(transform.plain(pixels))
