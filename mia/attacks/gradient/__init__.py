from typing import ClassVar

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.contrast import blend
from mia.attacks.needs import Needs
from mia.attacks.surrogate.tokens import TokenEvidence
from mia.data.records import digest
from mia.settings import settings
from mia.training.weights import StoredRows

VERSION = 1  # of all the code behind the cached columns


@settings
class Gradient(NamedAttack):
    """For an attacker who has the file: training adds each member's gradient to the weights.

        W - W_base = sum over records of alpha_i gradient_i,   score = alpha_i

    It is solved in the basis where gradients point in all directions alike: for the linear layers
    together, and for each row of the embeddings and the head. A language model's answers count too.

    Args:
        contrast: False weighs those parts equally, for candidates with few members.
    """

    contrast: bool = True

    name: ClassVar[str] = "gradient"

    @property
    def needs(self) -> Needs:
        return Needs(features=True, weights=True, gradients=True)

    def score(self, attacker: Attacker) -> Floats:
        (records, order), weights = attacker.by_id(), attacker.target.weights()

        def compute() -> Floats:
            from mia.attacks.gradient.evidence import evidence_of

            with weights.opened() as network:
                assert not isinstance(network, StoredRows)
                return evidence_of(network, records)

        key = digest(self.name, VERSION, weights.key, records.fingerprint)
        own = attacker.remember(key, compute)[np.argsort(order)]
        asked: Floats = np.zeros((len(own), 0))
        if records.task.has_tokens:
            asked = TokenEvidence(attacker).scores()
        if not self.contrast:
            columns = np.hstack([own, asked[:, :1]])
            return (columns / columns.std(axis=0).clip(min=1e-30)).sum(1)[
                : len(attacker.candidates)
            ]
        # The published scores must earn their place.
        expected = [1.0] * own.shape[1] + [0.0] + [-1.0] * asked.shape[1]
        return blend(attacker, np.hstack([own, asked]), expected[: own.shape[1] + asked.shape[1]])
