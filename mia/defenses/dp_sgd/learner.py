"""A network's recipe, trained with differential privacy."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from mia.data.records import Records
from mia.defenses.dp_sgd.privacy import Privacy
from mia.models.language import CausalLm, TextClassifier
from mia.models.mlp import Mlp
from mia.models.vision.convnets import ConvNet
from mia.training.base import Learner, Model, Storable

Network = Mlp | ConvNet | CausalLm | TextClassifier


@dataclass(frozen=True)
class PrivateLearner:
    learner: Network
    privacy: Privacy
    # Scaling and whitening are fitted on these. Fitted on the members, they would void the bound.
    reference: Records = field(compare=False)
    # For the cache's key.
    reference_fingerprint: str
    learner_version: int | None

    version: ClassVar[int] = 1

    @classmethod
    def of(cls, learner: Network, privacy: Privacy, reference: Records) -> Self:
        version = learner.version if isinstance(learner, Storable) else None
        return cls(learner, privacy, reference, reference.fingerprint, version)

    @property
    def wrapped(self) -> Learner:
        return self.learner

    def fit(self, records: Records, seed: int) -> Model:
        if isinstance(self.learner, Mlp):
            from mia.defenses.dp_sgd.mlp import train_private_mlp

            return train_private_mlp(self.learner, self.privacy, records, self.reference, seed)
        if isinstance(self.learner, CausalLm | TextClassifier):
            from mia.defenses.dp_sgd.language import teach_privately

            return self.learner.fit(records, seed, partial(teach_privately, self.privacy))
        from mia.defenses.dp_sgd.images import train_private_convnet

        return train_private_convnet(self.learner, self.privacy, records, self.reference, seed)

    def load(self, folder: Path) -> Any:
        if not isinstance(self.learner, ConvNet):
            return self.learner.load(folder)
        from mia.defenses.dp_sgd.images import without_batch_norm
        from mia.models.vision.classifier import ImageClassifier

        return ImageClassifier.load(folder, self.learner, adapt=without_batch_norm)
