"""What a run found, as the renderers read it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mia.analysis.summary import Summary
from mia.arrays import Floats
from mia.stats.roc import Roc


@dataclass(frozen=True, eq=False)
class Measured:
    summary: Summary
    scores: pd.DataFrame  # record, role, attack, score, p_value
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by model, then loss
    shadows: dict[str, np.ndarray] | None = None  # if they were exported

    def members_and_nonmembers(self, attack: str) -> list[Floats]:
        """Their scores, one a person."""
        scores, own = self.scores["score"].to_numpy(), self.scores["attack"] == attack
        if "person" in self.scores:
            own &= ~self.scores.duplicated(["attack", "person"])
        return [scores[own & (self.scores["role"] == role)] for role in ("member", "nonmember")]

    def roc(self, attack: str) -> Roc:
        return Roc.of(*self.members_and_nonmembers(attack))
