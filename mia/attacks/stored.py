from typing import ClassVar

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.needs import Needs
from mia.data.records import digest
from mia.settings import settings
from mia.training.weights import StoredRows


@settings
class Stored(NamedAttack):
    """For an attacker who has the file: look the record up among the rows that the model keeps."""

    name: ClassVar[str] = "stored"

    @property
    def needs(self) -> Needs:
        return Needs(weights=True, stored_rows=True)

    def score(self, attacker: Attacker) -> Floats:
        (records, order), weights = attacker.by_id(), attacker.target.weights()

        def compute() -> Floats:
            with weights.opened() as model:
                assert isinstance(model, StoredRows)
                return model.nearness(records)

        scores = attacker.remember(digest(self.name, weights.key, records.ids), compute)
        return scores[np.argsort(order)][: len(attacker.candidates)]
