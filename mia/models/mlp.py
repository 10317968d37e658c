"""Multilayer perceptrons as targets and shadows."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.settings import Count, Fraction, Natural, Positive, Several, settings
from mia.training.base import BatchLoss
from mia.training.recipe import Activation, NetworkRecipe

if TYPE_CHECKING:
    from mia.models.mlp_training import MlpModel


_CPU_STACK = 4  # wider stacks gain little more there
_GPU_STACK, _GPU_STACK_CELLS = 64, 1 << 29  # at most; the inputs then take 2 GB


@settings
class Mlp(NetworkRecipe):
    activation: Activation = "tanh"
    search_trials: Natural = 0

    version: ClassVar[int] = 1

    def stack_size(self, records: Records, n_records: int) -> int:
        if not self.hardware.uses_gpu:
            return _CPU_STACK
        cells = n_records * Encoder.fit(records.features).width
        return min(max(_GPU_STACK_CELLS // cells, 1), _GPU_STACK)

    def fit(self, records: Records, seed: int, loss: BatchLoss | None = None) -> "MlpModel":
        if loss is None:
            return self.fit_stack([records], [seed])[0]
        from mia.models.mlp_training import train_mlps

        return train_mlps(self, [records], [seed], loss)[0]

    def fit_stack(self, datasets: Sequence[Records], seeds: Sequence[int]) -> list["MlpModel"]:
        from mia.models.mlp_training import train_mlps

        return train_mlps(self, datasets, seeds)

    def load(self, folder: Path) -> "MlpModel":
        from mia.models.mlp_training import MlpModel

        return MlpModel.load(folder, self)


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
    plain_sgd: ClassVar[bool] = True

    @property
    def standardises(self) -> bool:
        return self.standardise

    def rate(self, epoch: int) -> float:
        decayed = self.decay_after and epoch >= self.decay_after * self.epochs
        return self.learning_rate / 10 if decayed else self.learning_rate
