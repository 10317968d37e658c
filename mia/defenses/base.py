"""The three kinds of defense, and an attacker's answer to them."""

from collections.abc import Sequence
from typing import Protocol, Self, runtime_checkable

from mia.arrays import Floats
from mia.data.modalities.base import Features
from mia.data.records import Records
from mia.tasks.logits import FLOOR
from mia.training.base import Learner
from mia.training.regression import FittedRegressor


@runtime_checkable
class HasFloor(Protocol):
    @property
    def floor(self) -> float:
        """The probability that an attacker takes a released zero for."""


def floor_of(part: object) -> float:
    return part.floor if isinstance(part, HasFloor) else FLOOR


def keeps_labels(defense: object) -> bool:
    """Its most probable class is always the model's, so queries for labels can skip it.

    A subclass may answer otherwise, and must say so itself.
    """
    return bool(vars(type(defense)).get("keeps_labels"))


@runtime_checkable
class OutputDefense(Protocol):
    def release(self, probabilities: Floats) -> Floats:
        """What is given out in place of these, row by row."""


@runtime_checkable
class LearningDefense(Protocol):
    """It learns from the model's outputs on its members and on non-members of its own."""

    @property
    def learner(self) -> Learner: ...

    def examples(self, members: Floats, nonmembers: Floats) -> Records:
        """What the learner trains on, from those logits."""

    def answer(
        self, queries: Features, logits: Floats, fitted: FittedRegressor, secret: bytes
    ) -> Floats:
        """The probabilities to give out."""


@runtime_checkable
class TrainingDefense(Protocol):
    def private(self, learner: Learner, reference: Records) -> Learner:
        """The recipe to train instead. Its preprocessing may learn from `reference`."""


Defense = OutputDefense | LearningDefense | TrainingDefense


def needs_nonmembers(defense: Defense | None) -> bool:
    return isinstance(defense, LearningDefense | TrainingDefense)


@runtime_checkable
class Denoiser(Protocol):
    def denoise(self, probabilities: Floats) -> Floats: ...

    def variants(self) -> Sequence[Self]:
        """The settings to choose from. With only one, nothing is tuned."""
