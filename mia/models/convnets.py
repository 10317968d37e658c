"""Image classifiers, as targets and shadows."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field

from mia.data.records import Records
from mia.errors import InputError
from mia.models.image_recipe import FROM_TIMM, ImageRecipe
from mia.models.schedules import SCHEDULES, Schedule, ScheduleName
from mia.settings import Count, NonNegative, Positive, settings

if TYPE_CHECKING:
    from mia.models.vision.classifier import ImageClassifier

SMALL = 64  # images up to this side count as small


@settings
class ConvNet(ImageRecipe):
    """With `weights` it is not trained: those are the target."""

    recipe: ScheduleName = "paper"
    # None: as the recipe has it.
    epochs: Count | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None  # over all devices
    learning_rate: Positive | None = None
    weight_decay: NonNegative | None = None
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] | None = None
    augment: bool = True
    # None: the network's own preprocessing, or else ImageNet's.
    crop: Annotated[float, Field(ge=0.5, le=1)] | None = None  # share of a file's shorter side
    mean: tuple[float, float, float] | None = None
    std: tuple[Positive, Positive, Positive] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights == FROM_TIMM and not isinstance(self, Timm):
            raise InputError("weights=timm goes with target=timm and a target.name.")

    @property
    def schedule(self) -> Schedule:
        names = ("epochs", "batch_size", "learning_rate", "weight_decay", "label_smoothing")
        changes = {name: value for name in names if (value := getattr(self, name)) is not None}
        if not self.augment:
            changes["augmentation"] = None
        return dataclasses.replace(SCHEDULES[self.recipe], **changes)

    @property
    def is_trained(self) -> bool:
        return self.weights is not None

    def untrained(self) -> Self:
        return dataclasses.replace(self, weights=None)

    def check(self, records: Records) -> None:
        from mia.models.vision.classifier import untrained_classifier

        untrained_classifier(self, records, seed=0).logits(records.take(slice(2)))

    def fit(self, records: Records, seed: int, checkpoint: Path | None = None) -> "ImageClassifier":
        from mia.models.vision.classifier import fit_classifier

        return fit_classifier(self, records, seed, checkpoint)

    def load(self, folder: Path) -> "ImageClassifier":
        from mia.models.vision.classifier import ImageClassifier

        return ImageClassifier.load(folder, self)

    resumes: ClassVar[bool] = True


@settings
class ResNet(ConvNet):
    depth: Literal[10, 18, 34, 50] = 18
    stem: Literal["auto", "small", "imagenet"] = "auto"  # auto: by the size of the images

    version: ClassVar[int] = 1


@settings
class WideResNet(ConvNet):
    """WRN28-k (Zagoruyko and Komodakis 2016)."""

    recipe: ScheduleName = "lira"
    width: Count = 2

    version: ClassVar[int] = 1


@settings
class Cnn32(ConvNet):
    recipe: ScheduleName = "lira"
    pools: Literal[1, 2, 3] = 3

    version: ClassVar[int] = 1


@settings
class FastNet(ConvNet):
    """Seven convolutions that learn in few epochs. It sees images at 64 pixels at most."""

    recipe: ScheduleName = "fast"
    width: Count = 32  # of the first stage; the other two have four times as many channels

    version: ClassVar[int] = 1


@settings
class HistologyCnn(ConvNet):
    """The MemGuard papers' target for CH-MNIST."""

    recipe: ScheduleName = "memguard"

    version: ClassVar[int] = 1


@settings
class Timm(ConvNet):
    recipe: ScheduleName = "adamw"
    name: str = "resnet18.a1_in1k"
    pretrained: bool = False  # start the training from timm's weights

    version: ClassVar[int] = 1
