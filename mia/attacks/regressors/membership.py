"""Networks that tell members from non-members by their sorted probabilities."""

from pathlib import Path
from typing import Any, ClassVar

from mia.attacks.regressors.settings import AttackNetworkSettings
from mia.data.records import Records
from mia.settings import settings


@settings
class AttackNetwork(AttackNetworkSettings):
    """Xie and Pei's attack classifier, with the three changes that they tried in vain."""

    version: ClassVar[int] = 1

    def fit(self, records: Records, seed: int) -> Any:  # type: ignore[override]
        from mia.attacks.regressors.membership_training import train_attack_network

        return train_attack_network(self, records, seed)

    def load(self, folder: Path) -> Any:
        from mia.attacks.regressors.membership_training import TrainedAttackNetwork

        return TrainedAttackNetwork.load(folder, self)
