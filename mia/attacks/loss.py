from typing import ClassVar

from scipy import special

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import Attack, NamedAttack
from mia.settings import settings
from mia.tasks.base import Task


@settings
class Loss(NamedAttack):
    """Minus the loss (Yeom et al. 2018): for a text, the mean log-probability of its tokens."""

    name: ClassVar[str] = "loss"

    def score(self, attacker: Attacker) -> Floats:
        return special.log_expit(attacker.signal(attacker.candidates, "log_odds"))


def with_loss(attacks: list[Attack], task: Task) -> list[Attack]:
    """For canaries. They have nothing in common to correct for, so the plain loss is often best."""
    return attacks if task.has_tokens or Loss() in attacks else [Loss(), *attacks]
