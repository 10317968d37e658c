from typing import ClassVar, NamedTuple

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.contrast import blend, contrast, summed
from mia.attacks.needs import Needs
from mia.attacks.surrogate.tokens import TokenEvidence
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.runtime.hardware import one_blas_thread
from mia.settings import settings
from mia.training.weights import Weights

VERSION = 2  # of all the code behind the cached columns


@settings
class Gradient(NamedAttack):
    """For an attacker who has the file: training adds each member's gradient to the weights.

        W - W_start = sum over records of alpha_i gradient_i,   score = alpha_i

    It is solved in the basis where gradients point in all directions alike: for the linear layers
    together, and for each row of the embeddings and the head. The model's answers count too.

    Args:
        contrast: False weighs those parts equally, for candidates with few members.
    """

    contrast: bool = True

    name: ClassVar[str] = "gradient"

    @property
    def needs(self) -> Needs:
        return Needs(features=True, weights=True, gradients=True)

    def score(self, attacker: Attacker) -> Floats:
        n, records = len(attacker.candidates), attacker.public
        if not isinstance(records.features, Texts):
            evidence = NetworkEvidence(columns_of(attacker))
            guess = summed(attacker, evidence.scores, self.contrast)
            if not self.contrast:
                return guess[:n]
            signal = attacker.signals()
            with one_blas_thread():
                return contrast(attacker, np.column_stack([guess, evidence.values, signal]))
        own = columns_of(attacker)
        asked = TokenEvidence(attacker).scores() if records.task.has_tokens else own[:, :0]
        if not self.contrast:
            return summed(attacker, np.hstack([own, asked[:, :1]]), weighed=False)[:n]
        # The published scores must earn their place.
        expected = [1.0] * own.shape[1] + [0.0] + [-1.0] * asked.shape[1]
        return blend(attacker, np.hstack([own, asked]), expected[: own.shape[1] + asked.shape[1]])


class NetworkEvidence(NamedTuple):
    """The logarithms of a gradient's length and of how distinct it is, then the scores."""

    values: Floats

    @property
    def scores(self) -> Floats:
        """One for each kind of optimizer, and one for each embedding."""
        return self.values[:, 2:]


def columns_of(attacker: Attacker) -> Floats:
    def read(weights: Weights, records: Records) -> Floats:
        from mia.attacks.gradient.evidence import evidence_of

        with weights.opened() as network:
            return evidence_of(network, records)

    return attacker.from_file(f"gradient {VERSION}", read)
