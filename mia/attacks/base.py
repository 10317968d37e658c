"""What an attack is, and what it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.needs import Means, Needs
from mia.data.records import Records
from mia.runtime.discovery import named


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


class NamedAttack:
    """A subclass that sets `name` is found by it, from any file in this folder or of your own."""

    name: ClassVar[str]

    @property
    def needs(self) -> Needs:
        return Needs()


@runtime_checkable
class _Declaring(Protocol):
    @property
    def needs(self) -> Needs: ...


@runtime_checkable
class _WithShadows(Protocol):
    @property
    def n_shadows(self) -> int: ...


def needs_of(attack: Attack) -> Needs:
    """A plain class need not declare them. Its `n_shadows`, if it has one, then counts."""
    if isinstance(attack, _Declaring):
        return attack.needs
    return Needs(shadows=attack.n_shadows if isinstance(attack, _WithShadows) else 0)


@runtime_checkable
class _Adapting(Protocol):
    def within(self, means: Means) -> Attack: ...


def within(attacks: Iterable[Attack], means: Means) -> list[Attack]:
    """An attack that takes whatever is at hand learns here what that is."""
    return [each.within(means) if isinstance(each, _Adapting) else each for each in attacks]


def attack_named(name: str) -> Any:
    """Its class."""
    return named(NamedAttack, "mia.attacks", name, "attack")
