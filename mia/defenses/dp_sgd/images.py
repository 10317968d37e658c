"""DP-SGD for networks on images."""

import dataclasses
import math

import torch
from torch import Tensor, nn

from mia.data.records import Records
from mia.defenses.dp_sgd.privacy import Privacy
from mia.defenses.dp_sgd.training import Course, PrivateTraining
from mia.errors import InputError
from mia.models.vision.classifier import ImageClassifier, fit_whitener, untrained_classifier
from mia.models.vision.recipe import ClassifierSettings
from mia.runtime.devices import prepare_device
from mia.training.images.feed import Feed
from mia.training.images.inputs import Transform
from mia.training.images.optimizers import optimizer_for
from mia.training.network import label_tensor


def without_batch_norm(module: nn.Module) -> nn.Module:
    """Group norm in its place: batch norm mixes the records of a batch, and keeps their means."""
    for name, layer in list(module.named_modules()):
        if type(layer) is nn.BatchNorm2d:
            # Opacus's own choice gives narrow layers one channel a group, which erases colour.
            width = layer.num_features
            groups = math.gcd(width // 8 if width % 8 == 0 else 1, 32)
            module.set_submodule(name, nn.GroupNorm(groups, width))
        elif isinstance(layer, nn.modules.batchnorm._BatchNorm):
            raise InputError(
                f"defense=dp_sgd cannot replace this network's {type(layer).__name__}. "
                "Choose another, such as resnet18 or a timm ConvNeXt."
            )
    return module


def train_private_convnet(
    recipe: ClassifierSettings, privacy: Privacy, records: Records, reference: Records, seed: int
) -> ImageClassifier:
    model = untrained_classifier(recipe, records, seed)
    fit_whitener(model, recipe.images_of(reference))
    module, schedule = without_batch_norm(model.module), recipe.schedule
    device, images = prepare_device(recipe.hardware), recipe.images_of(records)
    transform = Transform(model.preprocessing, images, device)
    feed = Feed(images, transform.side, recipe.hardware, device)
    feed.settle()

    def inputs(rows: Tensor) -> Tensor:
        [pixels] = (batch.to(device) for batch in feed.batches([rows]))
        if not schedule.augmentation:
            return transform.plain(pixels).contiguous()
        draws = torch.rand(len(rows), 3).to(device)
        return transform.augmented(pixels, draws, schedule.augmentation).contiguous()

    course = Course(
        inputs=inputs,
        labels=label_tensor(records),
        epochs=schedule.epochs,
        batch_size=schedule.batch_size,
        optimizer=lambda: optimizer_for(schedule, training),
        rate=schedule.rate,
        label_smoothing=schedule.label_smoothing,
    )
    training: PrivateTraining = PrivateTraining(module, course, privacy, seed)
    training.run(device)
    return dataclasses.replace(model, module=module, curves=training.curves)
