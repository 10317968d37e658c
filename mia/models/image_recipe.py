"""What the recipes for images share."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from mia.data.images import Images, are_images
from mia.data.records import Records
from mia.errors import InputError
from mia.models.hardware import Recipe
from mia.settings import ImageSize, settings

FROM_TIMM = "timm"  # in place of a file of weights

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
        return [] if self.weights in (None, FROM_TIMM) else [Path(str(self.weights)).expanduser()]

    def images_of(self, records: Records) -> Images:
        if not are_images(records.features):
            raise InputError(
                f"{type(self).__name__} takes images, and this dataset is a table. For a table, "
                "choose mlp or catboost as target, shadow and regressor."
            )
        return records.features
