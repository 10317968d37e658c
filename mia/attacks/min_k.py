from typing import Annotated, ClassVar

from pydantic import Field

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.settings import settings


@settings
class MinK(NamedAttack):
    """Min-K% (Shi et al., arXiv:2310.16789): the mean of the lowest log-probabilities."""

    share: Annotated[float, Field(gt=0, le=1)] = 0.2

    name: ClassVar[str] = "min_k"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="tokens")

    def score(self, attacker: Attacker) -> Floats:
        tokens = attacker.target.tokens(attacker.candidates)
        return tokens.mean_of_lowest(tokens["log_p"], self.share)
