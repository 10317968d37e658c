from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.settings import Count, Several, settings
from mia.tasks.tokens import Tokens

_TIE_BREAK = 1e-9


@settings
class WindowComparison(NamedAttack):
    """WBC: the share of sliding windows in which the target beats its base, over several widths."""

    widths: Annotated[Several[Count], Field(min_length=1)] = (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)

    name: ClassVar[str] = "wbc"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="tokens", base=True)

    def score(self, attacker: Attacker) -> Floats:
        tokens = attacker.target.tokens(attacker.candidates)
        # Short texts often win every window. The mean gain orders those.
        return self.of(tokens) + _TIE_BREAK * np.tanh(tokens.mean(tokens.gain))

    def of(self, tokens: Tokens) -> Floats:
        total, rows = np.r_[0, tokens.gain.cumsum()], np.arange(len(tokens.values))
        lengths, place, shares = tokens.lengths[tokens.record], tokens["place"], []
        for width in self.widths:
            own = np.minimum(width, lengths)
            fits = place + own <= lengths
            wins = total[rows + own * fits] > total[rows]
            shares.append(tokens.sum(wins) / tokens.sum(fits))
        return np.mean(shares, axis=0)
