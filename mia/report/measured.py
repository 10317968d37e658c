"""What a run found, as the renderers read it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mia.analysis.summary import AttackRow, Summary
from mia.arrays import Floats
from mia.stats.roc import Roc

_MOST_EXPOSED = 20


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

    @property
    def best_attack(self) -> AttackRow:
        rows, headline = self.summary["attacks"], self.summary["headline"]
        if headline:
            return next(row for row in rows if row["name"] == headline["attack"])
        return max(rows, key=lambda row: row["auc"])

    def most_exposed(self) -> pd.DataFrame:
        """The rows of `scores` for the members that the best attack scores highest."""
        scores = self.scores
        members = scores[
            (scores["attack"] == self.best_attack["name"]) & (scores["role"] == "member")
        ]
        if "person" in members:  # each by their most telling row
            members = members.sort_values("row_score").drop_duplicates("person", keep="last")
        return members.nlargest(_MOST_EXPOSED, "exposure" if "exposure" in members else "score")

    def roc(self, attack: str) -> Roc:
        return Roc.of(*self.members_and_nonmembers(attack))
