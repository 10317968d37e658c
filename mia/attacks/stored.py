from typing import ClassVar

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.contrast import summed
from mia.attacks.needs import Needs
from mia.data.records import Records
from mia.settings import settings
from mia.training.weights import Weights


@settings
class Stored(NamedAttack):
    """For an attacker who has the file: look the record up in what the model keeps.

    That is the training rows themselves, their words and categories, or their number in each leaf.

    Args:
        contrast: False weighs those traces equally, for candidates with few members.
    """

    contrast: bool = True

    name: ClassVar[str] = "stored"

    @property
    def needs(self) -> Needs:
        return Needs(weights=True, stored_rows=True)

    def score(self, attacker: Attacker) -> Floats:
        traces = traces_of(attacker)
        scores = traces[:, 0] if traces.shape[1] == 1 else summed(attacker, traces, self.contrast)
        return scores[: len(attacker.candidates)]


def traces_of(attacker: Attacker) -> Floats:
    def read(weights: Weights, records: Records) -> Floats:
        assert weights.traces
        return weights.traces(records)

    return attacker.from_file("stored", read)
