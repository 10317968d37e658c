"""A small language model as the regressor of the quantile and Gaussian attacks on text."""

from pathlib import Path
from typing import Any, ClassVar

from mia.settings import Count, Positive, settings
from mia.training.language.recipe import TuningRecipe
from mia.training.regression import SignalData


@settings
class LanguageRegressor(TuningRecipe):
    """As in Zhang et al. 2024 (arXiv:2409.14513). The epoch with the best pinball loss is kept."""

    name: str = "EleutherAI/pythia-70m"
    epochs: Count = 4
    learning_rate: Positive = 2e-5
    ensemble: Count = 5

    version: ClassVar[int] = 1

    def regress(self, data: SignalData, seed: int) -> Any:
        from mia.attacks.regressors.language_training import Ensemble

        return Ensemble.fit(self, self.ensemble, data, seed)

    def load(self, folder: Path) -> Any:
        from mia.attacks.regressors.language_training import Ensemble

        return Ensemble.load(self, folder)
