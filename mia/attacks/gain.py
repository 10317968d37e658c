from typing import ClassVar

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.settings import settings


@settings
class Reference(NamedAttack):
    """The base model's loss, less the target's (Carlini et al., arXiv:2012.07805)."""

    name: ClassVar[str] = "reference"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="tokens", base=True)

    def score(self, attacker: Attacker) -> Floats:
        tokens = attacker.target.tokens(attacker.candidates)
        return tokens.mean(tokens.gain)
