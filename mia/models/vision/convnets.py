"""Image classifiers, as targets and shadows."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from mia.data.modalities.images import SMALL, Images
from mia.data.records import Records
from mia.errors import InputError
from mia.models.vision.recipe import LIBRARIES, ClassifierSettings
from mia.settings import Count, settings
from mia.training.base import BatchLoss
from mia.training.images.preprocessing import Preprocessing
from mia.training.schedules import ScheduleName

if TYPE_CHECKING:
    from mia.models.vision.classifier import ImageClassifier


@settings
class ConvNet(ClassifierSettings):
    """With `weights` it is not trained: those are the target."""

    library: ClassVar[str | None] = None  # whose published weights it can take

    def __post_init__(self) -> None:
        super().__post_init__()
        if (name := self.weights) in LIBRARIES and name != self.library:
            raise InputError(f"weights={name} goes with target={name} and a target.name.")

    def untrained(self) -> Self:
        return dataclasses.replace(self, weights=None)

    def check(self, records: Records) -> None:
        from mia.models.vision.classifier import untrained_classifier

        untrained_classifier(self, records, seed=0).logits(records.take(slice(2)))

    def fit(
        self,
        records: Records,
        seed: int,
        checkpoint: Path | None = None,
        loss: BatchLoss | None = None,
    ) -> "ImageClassifier":
        from mia.models.vision.classifier import fit_classifier

        return fit_classifier(self, records, seed, checkpoint, loss)

    def load(self, folder: Path) -> "ImageClassifier":
        from mia.models.vision.classifier import ImageClassifier

        return ImageClassifier.load(folder, self)

    resumes: ClassVar[bool] = True


@settings
class ResNet(ConvNet):
    depth: Literal[10, 18, 34, 50] = 18
    stem: Literal["auto", "small", "imagenet"] = "auto"  # auto: by the size of the images

    version: ClassVar[int] = 1

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        from mia.models.vision import architectures

        assert n_outputs
        small_stem = size <= SMALL if self.stem == "auto" else self.stem == "small"
        return architectures.resnet(self.depth, n_outputs, small_stem)


@settings
class WideResNet(ConvNet):
    """WRN28-k (Zagoruyko and Komodakis 2016)."""

    recipe: ScheduleName = "lira"
    width: Count = 2

    version: ClassVar[int] = 1

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        from mia.models.vision import architectures

        assert n_outputs
        return architectures.WideResNet(self.width, n_outputs)


@settings
class Cnn32(ConvNet):
    recipe: ScheduleName = "lira"
    pools: Literal[1, 2, 3] = 3

    version: ClassVar[int] = 1

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        from mia.models.vision import architectures

        assert n_outputs
        return architectures.Cnn32(self.pools, n_outputs)


@settings
class FastNet(ConvNet):
    """Seven convolutions that learn in few epochs. It sees images at 64 pixels at most."""

    recipe: ScheduleName = "fast"
    width: Count = 32  # of the first stage; the other two have four times as many channels

    version: ClassVar[int] = 1

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        from mia.models.vision import architectures

        assert n_outputs
        return architectures.FastNet(self.width, n_outputs)

    def preprocessing(self, images: Images) -> Preprocessing:
        return Preprocessing(self.image_size or min(super().preprocessing(images).size, SMALL))


@settings
class HistologyCnn(ConvNet):
    """The MemGuard papers' target for CH-MNIST."""

    recipe: ScheduleName = "memguard"

    version: ClassVar[int] = 1

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        from mia.models.vision import architectures

        assert n_outputs
        return architectures.HistologyCnn(size, n_outputs)


@settings
class _FromLibrary(ConvNet):
    recipe: ScheduleName = "adamw"
    pretrained: bool = False  # start the training from the library's weights

    @property
    def starts_pretrained(self) -> bool:
        return self.pretrained and not self.files


@settings
class Timm(_FromLibrary):
    name: str = "resnet18.a1_in1k"

    library: ClassVar[str] = "timm"
    version: ClassVar[int] = 1

    def preprocessing(self, images: Images) -> Preprocessing:
        from mia.models.vision import zoo

        return zoo.preprocessing_of(self.name, self.image_size)

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        from mia.models.vision import zoo

        return zoo.create(self.name, size, n_outputs, download)


@settings
class Torchvision(_FromLibrary):
    name: str = "resnet18"  # or with its weights, as in resnet50.IMAGENET1K_V1

    library: ClassVar[str] = "torchvision"
    version: ClassVar[int] = 1

    def preprocessing(self, images: Images) -> Preprocessing:
        from mia.models.vision import torchvision_zoo

        return torchvision_zoo.preprocessing_of(self.name, self.image_size)

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        from mia.models.vision import torchvision_zoo

        return torchvision_zoo.create(self.name, size, n_outputs, download)
