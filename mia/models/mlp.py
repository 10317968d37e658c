"""Multilayer perceptrons, as a classifier and as an attack's regressor."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from mia.data.records import Records
from mia.models.encoding import Encoder
from mia.models.hardware import Recipe
from mia.models.regression import RegressionTask
from mia.settings import Count, Fraction, Natural, NonNegative, Positive, Several, settings

if TYPE_CHECKING:
    from mia.models.neural.classifier import Classifier
    from mia.models.neural.regressor import SignalModel

Activation = Literal["relu", "tanh"]

_CPU_STACK = 4  # wider stacks gain little more there
_GPU_STACK, _GPU_STACK_CELLS = 64, 1 << 29  # at most; the inputs then take 2 GB


@settings
class _Network(Recipe):
    hidden: Several[Count] = (256, 128)
    activation: Activation = "relu"
    epochs: Count = 40
    batch_size: Count = 64
    learning_rate: Positive = 0.001
    weight_decay: NonNegative = 0.0  # decoupled, as in AdamW

    def rate(self, epoch: int) -> float:
        return self.learning_rate

    def suggest(self, trial: Any) -> dict[str, Any]:
        width = 2 ** trial.suggest_int("log2_width", 5, 9)
        return {
            "hidden": [width >> layer for layer in range(trial.suggest_int("layers", 1, 3))],
            "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 1e-4, 1, log=True),
        }


@settings
class Mlp(_Network):
    activation: Activation = "tanh"
    search_trials: Natural = 0

    version: ClassVar[int] = 1

    def stack_size(self, records: Records, n_records: int) -> int:
        if not self.hardware.uses_gpu:
            return _CPU_STACK
        cells = n_records * Encoder.fit(records.features).width
        return min(max(_GPU_STACK_CELLS // cells, 1), _GPU_STACK)

    def fit(self, records: Records, seed: int) -> "Classifier":
        return self.fit_stack([records], [seed])[0]

    def fit_stack(self, datasets: Sequence[Records], seeds: Sequence[int]) -> list["Classifier"]:
        from mia.models.neural.classifier import train_classifiers

        return train_classifiers(self, datasets, seeds)

    def load(self, folder: Path) -> "Classifier":
        from mia.models.neural.classifier import Classifier

        return Classifier.load(folder, self)


@settings
class SgdMlp(Mlp):
    """As in the MemGuard papers: Glorot's weights, plain SGD, one output for two classes."""

    hidden: Several[Count] = (1024, 512, 256, 128)
    activation: Activation = "relu"
    epochs: Count = 200
    learning_rate: Positive = 0.01
    decay_after: Fraction | None = 0.75  # of the epochs; the rate is then a tenth
    standardise: bool = True

    version: ClassVar[int] = 1

    def rate(self, epoch: int) -> float:
        decayed = self.decay_after and epoch >= self.decay_after * self.epochs
        return self.learning_rate / 10 if decayed else self.learning_rate


@settings
class MlpRegressor(_Network):
    epochs: Count = 200  # at most
    patience: Count = 10  # epochs without a better validation loss

    version: ClassVar[int] = 1

    def regress(self, task: RegressionTask, seed: int) -> "SignalModel":
        from mia.models.neural.regressor import train_regressor

        return train_regressor(self, task, seed)

    def load(self, folder: Path) -> "SignalModel":
        from mia.models.neural.regressor import SignalModel

        return SignalModel.load(folder, self)
