from typing import ClassVar

import numpy as np

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.needs import Needs
from mia.attacks.reference import ReferenceAttack, Side
from mia.data.modalities.images import View
from mia.lab.shadows import Shadows
from mia.settings import settings


@settings
class Lira(ReferenceAttack):
    """Online LiRA (Carlini et al. 2022, arXiv:2112.03570, Alg. 1).

        score = log N(s; mu_in, sigma_in) - log N(s; mu_out, sigma_out)

    s is the target's signal; mu and sigma describe it under shadows that saw the record
    and under shadows that did not. Several views of an image are scored apart and averaged.

    Args:
        n_shadows: The models trained, IN and OUT together.
        variance: "pooled" over all records, or "per_record", which pays from some 64 shadows.
        centre: "mean", as in the paper, or "median", as in its code.
        signal: "log_odds" or "hinge", for a classifier.
        queries: How many views of an image are asked about. By default two.

    Example:
        >>> import mia
        >>> from sklearn import datasets, ensemble
        >>> X, y = datasets.make_classification(400, flip_y=0.3, random_state=0)
        >>> model = ensemble.RandomForestClassifier(10, random_state=0).fit(X[:200], y[:200])
        >>> attack = Lira(n_shadows=4)
        >>> results = mia.audit(model, (X[:200], y[:200]), (X[200:], y[200:]), attacks=[attack])
        >>> results.summary["attacks"][0]["auc"] > 0.7
        True
    """

    name: ClassVar[str] = "lira"

    @property
    def needs(self) -> Needs:
        groups = 1 if self.variance == "pooled" else 2
        return Needs(
            shadows=self.n_shadows, online=True, fewest_shadows=lambda group: groups * group
        )

    def score(self, attacker: Attacker) -> Floats:
        shadows, views = attacker.shadows(self.n_shadows), self.views(attacker.candidates)
        return np.mean([self._log_ratio(attacker, shadows, view) for view in views], axis=0)

    def _log_ratio(self, attacker: Attacker, shadows: Shadows, view: View) -> Floats:
        signal = attacker.signal(attacker.candidates, self.signal, [view])
        inside, outside = self.sides(shadows, attacker.candidates, [view], True, False)
        # One shadow a side leaves no residual. Any spread common to both then ranks alike.
        fallback = outside.pooled_std or 1.0

        def log_density(side: Side) -> Floats:
            pooled = self.variance == "pooled"
            std = (side.pooled_std or fallback) if pooled else side.per_record_std
            return -np.log(std) - ((signal - side.centre) / std) ** 2 / 2

        return log_density(inside) - log_density(outside)
