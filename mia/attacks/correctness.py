from typing import ClassVar

from mia.attacks.attacker import Attacker
from mia.attacks.base import DecidedScores
from mia.attacks.signals import is_correct
from mia.lab.handles import signal_of
from mia.settings import settings


@settings
class Correctness:
    """Member if the prediction is right (Yeom et al. 2018). It needs nothing but the label."""

    name: ClassVar[str] = "correctness"

    def score(self, attacker: Attacker) -> DecidedScores:
        right = signal_of(attacker.target, attacker.candidates, is_correct)
        return DecidedScores(right - 0.5)
