from typing import ClassVar

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.settings import settings


@settings
class InfoRmia(NamedAttack):
    """InfoRMIA on tokens (arXiv:2510.05582): the mean of the gain plus KL(base || target)."""

    name: ClassVar[str] = "info_rmia"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="tokens", base=True, distributions=True)

    def score(self, attacker: Attacker) -> Floats:
        tokens = attacker.target.tokens(attacker.candidates)
        return tokens.mean(tokens.gain + tokens["kl_from_base"])
