"""The settings of the attacks' networks, apart from the code that loads torch."""

from mia.models.mlp import SgdMlp
from mia.models.vision.recipe import ImageRecipe
from mia.settings import Count, NonNegative, Positive, Several, settings
from mia.training.schedules import Augmentation, Schedule


@settings
class BackboneSettings(ImageRecipe):
    name: str = "convnext_tiny.fb_in22k_ft_in1k"


@settings
class FineTuningSettings(BackboneSettings):
    hidden: Several[Count] = (512, 512)
    epochs: Count = 30  # at most
    patience: Count = 5  # epochs without a better validation loss
    search_epochs: Count = 5  # of a trial, at most
    batch_size: Count = 16  # over all devices
    learning_rate: Positive = 1e-4
    weight_decay: NonNegative = 1e-4
    augment: bool = False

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


@settings
class AttackNetworkSettings(SgdMlp):
    epochs: Count = 400
    standardise: bool = False
    pgd_radius: NonNegative = 0.0  # of adversarial training, in each probability
    non_local: bool = False  # a denoising block after the first layer
    resnet: bool = False  # ResNet-18 on the vector folded into a square, in place of `hidden`
