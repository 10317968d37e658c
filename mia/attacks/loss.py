from typing import ClassVar

from scipy import special

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.settings import settings


@settings
class Loss(NamedAttack):
    """Minus the loss (Yeom et al. 2018): for a text, the mean log-probability of its tokens."""

    name: ClassVar[str] = "loss"

    def score(self, attacker: Attacker) -> Floats:
        return special.log_expit(attacker.signal(attacker.candidates, "log_odds"))
