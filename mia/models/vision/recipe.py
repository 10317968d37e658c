"""What the recipes for images share."""

import dataclasses
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from mia.data.modalities.images import Images, are_images, own_size
from mia.data.modalities.texts import NOT_FOR_TEXT, Texts
from mia.data.records import Records
from mia.errors import InputError
from mia.settings import Count, ImageSize, NonNegative, Positive, settings
from mia.training.images.preprocessing import Preprocessing
from mia.training.recipe import Recipe
from mia.training.schedules import SCHEDULES, Schedule, ScheduleName

_SMALLEST = 16  # what the networks' poolings need
LIBRARIES = ("timm", "torchvision")  # in place of a file: the weights that they publish

# Text, as a recipe that holds a Path is not cached. The lab adds the file's content to the key.
Weights = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, Path) else v)]


@settings
class ImageRecipe(Recipe):
    image_size: ImageSize | None = None  # None: the network's own size, or else the dataset's
    weights: Weights | None = None

    def __post_init__(self) -> None:
        for file in self.files:
            if not file.is_file():
                raise InputError(f"There is no file of weights at {file}.")

    @property
    def files(self) -> list[Path]:
        return [] if self.weights in (None, *LIBRARIES) else [Path(str(self.weights)).expanduser()]

    def images_of(self, records: Records) -> Images:
        if isinstance(records.features, Texts):
            raise InputError(NOT_FOR_TEXT)
        if not are_images(records.features):
            raise InputError(
                f"{type(self).__name__} takes images, and this dataset is a table. For a table, "
                "choose mlp or catboost as target, shadow and regressor."
            )
        return records.features


@settings
class ClassifierSettings(ImageRecipe):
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

    def images_of(self, records: Records) -> Images:
        if not records.task.has_classes:
            raise InputError(
                f"{type(self).__name__} is a classifier, and the task is {records.task.name}. "
                "Choose catboost, random_forest or mlp."
            )
        return super().images_of(records)

    @property
    def starts_pretrained(self) -> bool:
        return False

    def preprocessing(self, images: Images) -> Preprocessing:
        """Before the user's own crop, mean and std are applied."""
        return Preprocessing(self.image_size or max(own_size(images), _SMALLEST))

    def module(self, size: int, n_outputs: int | None, download: bool) -> Any:
        """The untrained torch module. `n_outputs` is None only for a published classifier."""
        raise TypeError(f"{type(self).__name__} names no architecture.")
