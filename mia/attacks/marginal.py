from typing import ClassVar

import numpy as np

from mia.attacks.attacker import Attacker
from mia.attacks.base import Assessment, ThresholdedScores
from mia.attacks.queries import QueryingAttack
from mia.data.records import Records
from mia.settings import settings
from mia.stats.calibration import upper_quantile
from mia.tasks.base import SignalName


@settings
class Marginal(QueryingAttack):
    """One threshold for all records (Yeom et al. 2018): the public signals' 1 - alpha quantile."""

    signal: SignalName = "hinge"

    name: ClassVar[str] = "marginal"

    def score(self, attacker: Attacker) -> ThresholdedScores:
        views = self.views(attacker.public)
        public = attacker.signal(attacker.public, self.signal, views)
        quantiles = upper_quantile(public, attacker.fpr)

        def assess(records: Records) -> Assessment:
            signal = attacker.signal(records, self.signal, views)
            return Assessment(signal, signal, np.tile(quantiles, (len(records), 1)))

        return ThresholdedScores.of(attacker, assess)
