from typing import ClassVar, Literal

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.settings import settings
from mia.tasks.tokens import Tokens

_INFINITE = 1e9


@settings
class ErrorZone(NamedAttack):
    """EZ (arXiv:2601.12104), over the tokens where the target's top choice is wrong.

    score = sum max(gain, 0) / sum max(-gain, 0)
    """

    # Where no token has lost: "member", as in the paper, or "zero", as in the authors' code.
    undefined: Literal["member", "zero"] = "member"

    name: ClassVar[str] = "ez"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="tokens", base=True, distributions=True)

    def score(self, attacker: Attacker) -> Floats:
        return self.of(attacker.target.tokens(attacker.candidates))

    def of(self, tokens: Tokens) -> Floats:
        gains = tokens.gain * (tokens["log_p"] < tokens["top"])
        up, down = tokens.sum(gains.clip(min=0)), -tokens.sum(gains.clip(max=0))
        ratio = np.minimum(up / down.clip(min=1 / _INFINITE), _INFINITE)
        return np.where(down > 0, ratio, (_INFINITE + up) * (self.undefined == "member"))
