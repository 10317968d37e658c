"""What all recipes share, and what those of networks on tables share."""

from dataclasses import field
from typing import Any, ClassVar, Literal

from mia.data.modalities.encoding import as_table
from mia.data.records import Records
from mia.runtime.hardware import Hardware
from mia.settings import Count, NonNegative, Positive, Several, settings


@settings
class Recipe:
    # Not part of what a recipe is: a model trained on one machine is reused on another.
    hardware: Hardware = field(default=Hardware(), compare=False)

    trains_on_gpu: ClassVar[bool] = True  # if there is one

    def check(self, records: Records) -> None:
        """Raise InputError if the recipe cannot take records like these."""
        as_table(records.features)


Activation = Literal["relu", "tanh"]


@settings
class NetworkRecipe(Recipe):
    hidden: Several[Count] = (256, 128)
    activation: Activation = "relu"
    epochs: Count = 40
    batch_size: Count = 64
    learning_rate: Positive = 0.001
    weight_decay: NonNegative = 0.0  # decoupled, as in AdamW

    # Plain SGD from Glorot's weights, with one output for two classes. Otherwise AdamW.
    plain_sgd: ClassVar[bool] = False

    @property
    def standardises(self) -> bool:
        return True

    def rate(self, epoch: int) -> float:
        return self.learning_rate

    def suggest(self, trial: Any) -> dict[str, Any]:
        width = 2 ** trial.suggest_int("log2_width", 5, 9)
        return {
            "hidden": [width >> layer for layer in range(trial.suggest_int("layers", 1, 3))],
            "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 1e-4, 1, log=True),
        }
