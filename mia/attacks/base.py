"""What an attack is, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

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


@runtime_checkable
class Attack(Protocol):
    def score(self, attacker: Attacker) -> Floats | ThresholdedScores:
        """One score per candidate. Higher means member."""


@runtime_checkable
class ShadowAttack(Protocol):
    """An attack that can tell, before any training, whether its shadows will do."""

    @property
    def n_shadows(self) -> int: ...

    def shadows_needed(self, group_size: int) -> int:
        """The fewest that work when each candidate is IN one of every `group_size` shadows."""
