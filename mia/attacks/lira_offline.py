from typing import ClassVar

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import Assessment, ThresholdedScores
from mia.attacks.needs import Needs
from mia.attacks.reference import ReferenceAttack, Side
from mia.data.records import Records
from mia.settings import settings
from mia.tasks.base import SignalName
from mia.training.families import normal_quantile


@settings
class OfflineLira(ReferenceAttack):
    """Offline LiRA (Carlini et al. 2022, arXiv:2112.03570, Eq. 4).

        z = (s - mu_out) / sigma_out

    It reads only the shadows that never saw the record. Eq. 4 is Phi(z): we return z, as Phi
    rounds to 1 in the tail that audits read.
    """

    signal: SignalName = "hinge"  # so that its pinball loss compares with the other attacks'
    two_sided: bool = False  # -log N(s; mu_out, sigma_out), as in the authors' code

    name: ClassVar[str] = "lira_offline"

    @property
    def needs(self) -> Needs:
        return Needs(shadows=self.n_shadows, fewest_shadows=self._fewest_shadows)

    def _fewest_shadows(self, group_size: int) -> int:
        if self.variance == "pooled":
            return 2
        return 4 if group_size == 2 else 3  # for two OUT shadows per record

    def score(self, attacker: Attacker) -> Floats | ThresholdedScores:
        shadows, views = attacker.shadows(self.n_shadows), self.views(attacker.candidates)
        [candidates] = self.sides(shadows, attacker.candidates, views, False)
        [held_out] = self.sides(shadows, attacker.held_out, views, False)
        # A single pair leaves the candidates no residual, but held-out records are OUT of both.
        pooled_std = candidates.pooled_std or held_out.pooled_std or 1.0

        def std_of(side: Side) -> Floats:
            if self.variance == "pooled":
                return np.full_like(side.centre, pooled_std)
            return side.per_record_std

        def assess(records: Records, side: Side) -> Assessment:
            signal, std = attacker.signal(records, self.signal, views), std_of(side)
            thresholds = side.centre[:, None] + std[:, None] * normal_quantile(attacker.fpr)
            return Assessment((signal - side.centre) / std, signal, thresholds)

        assessed = assess(attacker.candidates, candidates)
        if self.two_sided:
            return assessed.scores**2 / 2 + np.log(std_of(candidates))
        return ThresholdedScores(assessed, assess(attacker.held_out, held_out))
