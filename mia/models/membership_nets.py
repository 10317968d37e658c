"""Networks that tell members from non-members by their sorted probabilities."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mia.arrays import Floats
from mia.data.records import Records
from mia.models.mlp import SgdMlp
from mia.settings import Count, Fraction, NonNegative, settings

if TYPE_CHECKING:
    from mia.models.neural.noise_search import NoiseSearch


def membership_records(features: Floats, is_member: np.ndarray | None = None) -> Records:
    """A model's answers as records to classify. Queries, whose membership is unknown, get 0."""
    labels = (np.zeros(len(features)) if is_member is None else is_member).astype(np.int64)
    return Records(features, labels, np.arange(len(labels)), ("nonmember", "member"))


@settings
class DefenseNetwork(SgdMlp):
    """MemGuard's classifier. Its model's `predict` is phase I: from sorted logits to new ones."""

    decay_after: Fraction | None = None
    standardise: bool = False

    version: ClassVar[int] = 1

    def fit_stack(self, datasets: Sequence[Records], seeds: Sequence[int]) -> list[Any]:
        from mia.models.neural.noise_search import NoiseSearch

        return list(map(NoiseSearch, super().fit_stack(datasets, seeds)))

    def load(self, folder: Path) -> "NoiseSearch":  # type: ignore[override]
        from mia.models.neural.noise_search import NoiseSearch

        return NoiseSearch(super().load(folder))


@settings
class AttackNetwork(SgdMlp):
    """Xie and Pei's attack classifier, with the three changes that they tried in vain."""

    epochs: Count = 400
    standardise: bool = False
    pgd_radius: NonNegative = 0.0  # of adversarial training, in each probability
    non_local: bool = False  # a denoising block after the first layer
    resnet: bool = False  # ResNet-18 on the vector folded into a square, in place of `hidden`

    version: ClassVar[int] = 1

    def fit(self, records: Records, seed: int) -> Any:
        from mia.models.neural.attack_network import train_attack_network

        return train_attack_network(self, records, seed)

    def load(self, folder: Path) -> Any:
        from mia.models.neural.attack_network import TrainedAttackNetwork

        return TrainedAttackNetwork.load(folder, self)
