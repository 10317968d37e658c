"""Attack regressors on a pretrained timm network."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mia.data.records import Records
from mia.models.image_recipe import ImageRecipe
from mia.models.mlp import MlpRegressor
from mia.models.regression import Prune, RegressionTask, Regressor
from mia.models.schedules import Augmentation, Schedule
from mia.settings import Count, NonNegative, Positive, Several, settings

if TYPE_CHECKING:
    from mia.models.neural.regressor import SignalModel
    from mia.models.vision.backbone import Embedder
    from mia.models.vision.regressor import ImageSignalModel

_HEADS = {"linear": [], "512-512": [512, 512]}


@settings
class Backbone(ImageRecipe):
    """The network without its classifier. `weights` replaces timm's download."""

    name: str = "convnext_tiny.fb_in22k_ft_in1k"

    version: ClassVar[int] = 1

    def pretrained(self) -> "Embedder":
        from mia.models.vision.backbone import Embedder

        return Embedder.pretrained(self)

    def check(self, records: Records) -> None:
        self.images_of(records)
        self.pretrained().predict(records.take(slice(1)))

    def load(self, folder: Path) -> Any:
        from mia.models.vision.backbone import Embedder

        return Embedder.load(folder, self)


@settings
class FeatureHead(MlpRegressor):
    hidden: Several[Count] = (512, 512)
    batch_size: Count = 128
    learning_rate: Positive = 3e-4
    patience: Count = 5

    version: ClassVar[int] = 1

    def suggest(self, trial: Any) -> dict[str, Any]:
        return {
            "hidden": _HEADS[trial.suggest_categorical("head", list(_HEADS))],
            "learning_rate": trial.suggest_float("learning_rate", 3e-5, 3e-3, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 1e-3, 10, log=True),
        }

    def trial(self, task: RegressionTask, seed: int, prune: Prune) -> "SignalModel":
        from mia.models.neural.regressor import train_regressor

        return train_regressor(self, task, seed, prune)


@settings
class Frozen(Backbone):
    """A regressor on the backbone's features, which are computed once and cached."""

    head: Regressor = FeatureHead()

    @property
    def backbone(self) -> Backbone:
        names = (field.name for field in dataclasses.fields(Backbone))
        return Backbone(**{name: getattr(self, name) for name in names})


@settings
class FineTuned(Backbone):
    """The paper's: backbone and head train together."""

    hidden: Several[Count] = (512, 512)
    epochs: Count = 30  # at most
    patience: Count = 5  # epochs without a better validation loss
    search_epochs: Count = 5  # of a trial, at most
    batch_size: Count = 16  # over all devices
    learning_rate: Positive = 1e-4
    weight_decay: NonNegative = 1e-4
    augment: bool = False

    version: ClassVar[int] = 1
    resumes: ClassVar[bool] = True

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            optimizer="adamw",
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            decay="none",
            augmentation=Augmentation() if self.augment else None,
        )

    def suggest(self, trial: Any) -> dict[str, Any]:
        return {
            "hidden": _HEADS[trial.suggest_categorical("head", list(_HEADS))],
            "learning_rate": trial.suggest_float("learning_rate", 1e-6, 1e-3, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 2e-6, 5e-3, log=True),
            "augment": trial.suggest_categorical("augment", [False, True]),
        }

    def regress(
        self, task: RegressionTask, seed: int, checkpoint: Path | None = None
    ) -> "ImageSignalModel":
        from mia.models.vision.regressor import fine_tune

        return fine_tune(self, task, seed, checkpoint=checkpoint)

    def trial(self, task: RegressionTask, seed: int, prune: Prune) -> "ImageSignalModel":
        from mia.models.vision.regressor import fine_tune

        # On one device: the study that decides about pruning lives in this process.
        short = dataclasses.replace(
            self,
            epochs=min(self.epochs, self.search_epochs),
            hardware=dataclasses.replace(self.hardware, devices=1),
        )
        return fine_tune(short, task, seed, prune=prune)

    def load(self, folder: Path) -> "ImageSignalModel":
        from mia.models.vision.regressor import ImageSignalModel

        return ImageSignalModel.load(folder, self)
