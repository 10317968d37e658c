"""Attack regressors on a pretrained timm network."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from mia.attacks.regressors.mlp import MlpRegressor
from mia.attacks.regressors.settings import BackboneSettings, FineTuningSettings
from mia.data.records import Records
from mia.settings import Count, Positive, Several, settings
from mia.training.regression import Prune, Regressor, SignalData

if TYPE_CHECKING:
    from mia.attacks.regressors.embedder import Embedder
    from mia.attacks.regressors.fine_tuning import ImageSignalModel
    from mia.attacks.regressors.mlp_training import SignalModel

_HEADS = {"linear": [], "512-512": [512, 512]}


@settings
class Backbone(BackboneSettings):
    """The network without its classifier. `weights` replaces timm's download."""

    version: ClassVar[int] = 1

    def pretrained(self) -> "Embedder":
        from mia.attacks.regressors.embedder import Embedder

        return Embedder.pretrained(self)

    def check(self, records: Records) -> None:
        self.images_of(records)
        self.pretrained().predict(records.take(slice(1)))

    def load(self, folder: Path) -> Any:
        from mia.attacks.regressors.embedder import Embedder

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

    def trial(self, data: SignalData, seed: int, prune: Prune) -> "SignalModel":
        from mia.attacks.regressors.mlp_training import train_regressor

        return train_regressor(self, self.patience, data, seed, prune)


@settings
class Frozen(Backbone):
    """A regressor on the backbone's features, which are computed once and cached."""

    head: Regressor = FeatureHead()

    @property
    def backbone(self) -> Backbone:
        names = (field.name for field in dataclasses.fields(Backbone))
        return Backbone(**{name: getattr(self, name) for name in names})


@settings
class FineTuned(FineTuningSettings, Backbone):
    """The paper's: backbone and head train together."""

    version: ClassVar[int] = 1
    resumes: ClassVar[bool] = True

    def suggest(self, trial: Any) -> dict[str, Any]:
        return {
            "hidden": _HEADS[trial.suggest_categorical("head", list(_HEADS))],
            "learning_rate": trial.suggest_float("learning_rate", 1e-6, 1e-3, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 2e-6, 5e-3, log=True),
            "augment": trial.suggest_categorical("augment", [False, True]),
        }

    def regress(
        self, data: SignalData, seed: int, checkpoint: Path | None = None
    ) -> "ImageSignalModel":
        from mia.attacks.regressors.fine_tuning import fine_tune

        return fine_tune(self, data, seed, checkpoint=checkpoint)

    def trial(self, data: SignalData, seed: int, prune: Prune) -> "ImageSignalModel":
        from mia.attacks.regressors.fine_tuning import fine_tune

        # On one device: the study that decides about pruning lives in this process.
        short = dataclasses.replace(
            self,
            epochs=min(self.epochs, self.search_epochs),
            hardware=dataclasses.replace(self.hardware, devices=1),
        )
        return fine_tune(short, data, seed, prune=prune)

    def load(self, folder: Path) -> "ImageSignalModel":
        from mia.attacks.regressors.fine_tuning import ImageSignalModel

        return ImageSignalModel.load(folder, self)
