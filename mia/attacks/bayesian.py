from functools import partial
from typing import ClassVar

import numpy as np
from scipy import special

from mia.arrays import Floats, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.ratio import RatioAttack, Share, tuned_on_shadow
from mia.attacks.signals import tempered_log_confidence
from mia.lab.handles import signal_of
from mia.lab.shadows import with_all_for_none
from mia.settings import settings

_PUBLISHED_SCALE = 0.33


@settings
class Base(RatioAttack):
    """BASE (Lassila et al. 2025, arXiv:2505.24089).

        score = log p_y(target) - c log mean_k p_y(shadow k)

    Online, the mean is over all shadows and c = 1. The paper's sigmoid is left out, as it rounds.
    """

    offline_scale: Share | None = None  # c; None: tuned on a shadow

    name: ClassVar[str] = "base"

    def score(self, attacker: Attacker) -> Floats:
        shadows, candidates = attacker.shadows(self.n_shadows), attacker.candidates
        views = [candidates.viewed(view) for view in self.views(candidates)]
        signal = partial(tempered_log_confidence, candidates.task, self.temperature)
        target = np.stack([signal_of(attacker.target, view, signal) for view in views])
        references = np.stack([shadows.signals(view, signal) for view in views], axis=1)
        if not self.offline:
            return base_score(target, references).mean(axis=0)
        seen = shadows.trained_on(candidates)

        def offline(own: Floats, scale: float, rows: slice = slice(None)) -> Floats:
            return base_score(own, references[rows], ~seen[rows, None], scale).mean(axis=0)

        scale = self.offline_scale
        if scale is None:
            scale = tuned_on_shadow(
                shadows, seen, lambda c, rows: offline(references[0], c, rows), _PUBLISHED_SCALE
            )
        return offline(target, scale)


def base_score(
    own: Floats, references: Floats, included: Mask | None = None, scale: float = 1.0
) -> Floats:
    """From log-confidences, with the shadows along the first axis of `references`."""
    included = None if included is None else with_all_for_none(included)
    weights = 1 / len(references) if included is None else included / included.sum(axis=0)
    return own - scale * special.logsumexp(references, axis=0, b=weights)
