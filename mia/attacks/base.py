"""What an attack is, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.data.records import Records


class Assessment(NamedTuple):
    """Scores of some records, with the attack's own rule: member if signal >= threshold."""

    scores: Floats
    signal: Floats
    thresholds: Floats  # (records, FPR levels)


@dataclass(frozen=True)
class ThresholdedScores:
    candidates: Assessment
    held_out: Assessment

    @classmethod
    def of(cls, attacker: Attacker, assess: Callable[[Records], Assessment]) -> "ThresholdedScores":
        return cls(assess(attacker.candidates), assess(attacker.held_out))


@dataclass(frozen=True)
class DecidedScores:
    """Scores of the candidates, with the attack's own guess: member if the score is at least 0."""

    scores: Floats


Outcome = Floats | ThresholdedScores | DecidedScores


def scores_of(outcome: Outcome) -> Floats:
    if isinstance(outcome, ThresholdedScores):
        outcome = outcome.candidates.scores
    return np.asarray(outcome.scores if isinstance(outcome, DecidedScores) else outcome, np.float64)


@runtime_checkable
class Attack(Protocol):
    def score(self, attacker: Attacker) -> Outcome:
        """One score per candidate. Higher means member."""


@runtime_checkable
class ShadowAttack(Protocol):
    """An attack that can tell, before any training, whether its shadows will do."""

    @property
    def n_shadows(self) -> int: ...

    def shadows_needed(self, group_size: int) -> int:
        """The fewest that work when each candidate is IN one of every `group_size` shadows."""
