from typing import Annotated, ClassVar

from pydantic import Field

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.settings import settings

_LEAST_SPREAD = 1e-6


@settings
class MinKPlusPlus(NamedAttack):
    """Min-K%++ (Zhang et al., arXiv:2404.02936): the mean of the lowest (log p - mu) / sigma.

    mu and sigma are the mean and the spread of log p under the model's own distribution.
    """

    share: Annotated[float, Field(gt=0, le=1)] = 0.2

    name: ClassVar[str] = "min_k_pp"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="tokens", distributions=True)

    def score(self, attacker: Attacker) -> Floats:
        tokens = attacker.target.tokens(attacker.candidates)
        standard = (tokens["log_p"] + tokens["entropy"]) / tokens["spread"].clip(min=_LEAST_SPREAD)
        return tokens.mean_of_lowest(standard, self.share)
