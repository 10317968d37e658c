"""A network's recipe, trained with differential privacy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field

from mia.data.records import Records
from mia.models.base import Model
from mia.models.convnets import ConvNet
from mia.models.mlp import Mlp
from mia.settings import Fraction, Positive, settings


@settings
class Privacy:
    epsilon: Annotated[float, Field(ge=0.2, le=1000)] = 8.0  # the accountant ends near 0.1
    delta: Fraction = 1e-5
    max_grad_norm: Positive = 1.0


@dataclass(frozen=True)
class PrivateLearner:
    learner: Mlp | ConvNet
    privacy: Privacy
    # Scaling and whitening are fitted on these. Fitted on the members, they would void the bound.
    reference: Records = field(compare=False)
    # For the cache's key.
    reference_fingerprint: str
    learner_version: int | None

    version: ClassVar[int] = 1

    @classmethod
    def of(cls, learner: Mlp | ConvNet, privacy: Privacy, reference: Records) -> Self:
        version = getattr(learner, "version", None)
        return cls(learner, privacy, reference, reference.fingerprint, version)

    def fit(self, records: Records, seed: int) -> Model:
        if isinstance(self.learner, Mlp):
            from mia.models.neural.private import train_private_mlp

            return train_private_mlp(self.learner, self.privacy, records, self.reference, seed)
        from mia.models.vision.private import train_private_convnet

        return train_private_convnet(self.learner, self.privacy, records, self.reference, seed)

    def load(self, folder: Path) -> Any:
        if isinstance(self.learner, Mlp):
            return self.learner.load(folder)
        from mia.models.vision.classifier import ImageClassifier
        from mia.models.vision.private import without_batch_norm

        return ImageClassifier.load(folder, self.learner, adapt=without_batch_norm)
