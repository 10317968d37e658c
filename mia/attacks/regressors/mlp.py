"""A multilayer perceptron that predicts the distribution of a non-member's signal."""

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from mia.settings import Count, settings
from mia.training.recipe import NetworkRecipe
from mia.training.regression import SignalData

if TYPE_CHECKING:
    from mia.attacks.regressors.mlp_training import SignalModel


@settings
class MlpRegressor(NetworkRecipe):
    epochs: Count = 200  # at most
    patience: Count = 10  # epochs without a better validation loss

    version: ClassVar[int] = 1

    def regress(self, data: SignalData, seed: int) -> "SignalModel":
        from mia.attacks.regressors.mlp_training import train_regressor

        return train_regressor(self, self.patience, data, seed)

    def load(self, folder: Path) -> "SignalModel":
        from mia.attacks.regressors.mlp_training import SignalModel

        return SignalModel.load(folder, self)
