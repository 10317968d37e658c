from typing import Any, ClassVar

from mia.arrays import Floats, Labels
from mia.attacks.attacker import Attacker
from mia.attacks.base import DecidedScores, NamedAttack
from mia.attacks.needs import Needs
from mia.lab.handles import signal_of
from mia.settings import settings
from mia.tasks.confidence import is_correct


@settings
class Correctness(NamedAttack):
    """Member if the prediction is right (Yeom et al. 2018). It needs nothing but the label."""

    name: ClassVar[str] = "correctness"

    @property
    def needs(self) -> Needs:
        return Needs(outputs="probabilities")

    def score(self, attacker: Attacker) -> DecidedScores:
        task = attacker.candidates.task

        def all_right(outputs: Floats, labels: Labels) -> Any:
            return is_correct(*task.choices(outputs, labels)).reshape(len(labels), -1).all(axis=1)

        right = signal_of(attacker.target, attacker.candidates, all_right)
        return DecidedScores(right - 0.5)
