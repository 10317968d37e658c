"""A pretrained network without its classifier."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from mia.arrays import Floats
from mia.attacks.regressors.settings import BackboneSettings
from mia.data.records import Records
from mia.models.vision import zoo
from mia.runtime.devices import seeded
from mia.training.images import network
from mia.training.images.preprocessing import Preprocessing


@dataclass(frozen=True)
class Embedder:
    recipe: BackboneSettings
    module: Any
    preprocessing: Preprocessing

    @classmethod
    def pretrained(cls, recipe: BackboneSettings) -> Self:
        # Cropped as the targets' images are, so that it sees what they saw.
        own = dataclasses.replace(zoo.preprocessing_of(recipe.name, recipe.image_size), crop=None)
        embedder = cls.created(recipe, own, download=not recipe.files)
        for file in recipe.files:
            zoo.assign(embedder.module, zoo.read_weights(file), file, whole=False)
        return embedder

    @classmethod
    def created(
        cls, recipe: BackboneSettings, preprocessing: Preprocessing, download: bool
    ) -> Self:
        with seeded(0):
            return cls(
                recipe, zoo.create(recipe.name, preprocessing.size, 0, download), preprocessing
            )

    @property
    def width(self) -> int:
        return self.module.head_hidden_size

    def predict(self, records: Records) -> Floats:
        return self._querier(self.recipe.images_of(records))

    @cached_property
    def _querier(self) -> network.Querier:
        return network.Querier(self.module, self.preprocessing, self.recipe.hardware)

    def save(self, folder: Path) -> None:
        network.save(folder, self.module, self.preprocessing)

    @classmethod
    def load(cls, folder: Path, recipe: BackboneSettings) -> Self:
        weights, preprocessing, _ = network.load(folder)
        embedder = cls.created(recipe, preprocessing, download=False)
        embedder.module.load_state_dict(weights)
        return embedder
