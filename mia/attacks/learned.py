from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy import special

from mia.arrays import Floats, Mask
from mia.attacks.attacker import Attacker
from mia.attacks.bayesian import base_score
from mia.attacks.contrast import contrast
from mia.attacks.needs import Needs
from mia.attacks.regressors.combiner import fit_combiner
from mia.attacks.surrogate import NeighbourAttack
from mia.attacks.surrogate.evidence import Evidence, TargetEvidence
from mia.attacks.surrogate.neighbours import fits_trees
from mia.lab.shadows import with_all_for_none
from mia.runtime.hardware import one_blas_thread
from mia.settings import settings

_USUAL_PLAYERS, _MAX_PLAYERS = 4, 16  # shadows that play the target; more where records are few
_ENOUGH_EXAMPLES, _MAX_EXAMPLES = 50_000, 25_000  # from all players, and from one
# Beside trusted shadows, which know most of what the surrogate does, but for its trees.
_SURROGATE_WEIGHT, _SURROGATE_WEIGHT_WITH_TREES = 0.15, 0.5
_TINY = 1e-12


@settings
class Learned(NeighbourAttack):
    """Each shadow plays the target against the others, and a network learns to find its members.

        score = trust (imitation + w surrogate) + (1 - trust) surrogate

    The network reads the surrogate's evidence under a model, and under the shadows that did and
    did not see the record. Trust falls to 0 as the shadows cease to behave like the target.
    """

    n_shadows: Annotated[int, Field(ge=2)] = 4

    name: ClassVar[str] = "learned"

    @property
    def needs(self) -> Needs:
        return Needs(
            features=True, shadows=self.n_shadows, online=True, fewest_shadows=lambda group: group
        )

    def score(self, attacker: Attacker) -> Floats:
        with one_blas_thread():
            evidence, imitation, trust = self.imitated(attacker)
            surrogate = contrast(attacker, evidence.plain_first)
        weight = _SURROGATE_WEIGHT_WITH_TREES if fits_trees(attacker.public) else _SURROGATE_WEIGHT
        return trust * (imitation + weight * surrogate) + (1 - trust) * surrogate

    def imitated(self, attacker: Attacker) -> tuple[TargetEvidence, Floats, float]:
        """The surrogate's evidence, the candidates' log-odds by the shadows, and the trust."""
        shadows, n = attacker.shadows(self.n_shadows), len(attacker.candidates)
        parts = attacker.candidates, attacker.public
        seen = np.vstack([shadows.trained_on(part).T for part in parts])
        values, references = self.gather(
            attacker,
            [lambda own: own.target_evidence(), lambda own: own.shadow_evidence(shadows.models)],
        )
        evidence = TargetEvidence(values)
        trust = _match_scale(references, ~seen, evidence.like(references)[n:])
        target, spread = evidence.like(references)[:n], evidence.log_spread(references)[:n]
        imitation = _imitate(
            target, references[:n], seen[:n], spread, shadows.plan.group_size, attacker.seed
        )
        return evidence, imitation, trust


def _imitate(
    target: Floats, references: Floats, seen: Mask, spread: Floats, group_size: int, seed: int
) -> Floats:
    """The network's log-odds for the target, or standardised BASE if the shadows are too few."""
    groups = np.arange(seen.shape[1]) // group_size
    # A shadow's own group would give its members away, and the others need a whole one.
    apart = groups[:, None] != groups
    count = np.clip(_ENOUGH_EXAMPLES // len(seen), _USUAL_PLAYERS, _MAX_PLAYERS)
    players = np.flatnonzero(apart.sum(axis=1) >= group_size)[:count]
    if not len(players):
        base = _base(target, references)
        return base / np.maximum(base.std(), _TINY)
    some, was_in = references[:_MAX_EXAMPLES], seen[:_MAX_EXAMPLES]
    examples = [
        _compared(some[:, player], some[:, others], was_in[:, others], spread[: len(some)])
        for player, others in zip(players, apart[players], strict=True)
    ]
    network = fit_combiner(np.vstack(examples), was_in.T[players].ravel(), seed)
    return network(_compared(target, references, seen, spread))


def _compared(own: Floats, references: Floats, seen: Mask, spread: Floats) -> Floats:
    """One model's evidence beside that of the shadows with and without the record."""
    sides = (with_all_for_none(side, axis=1)[:, :, None] for side in (seen, ~seen))
    inside, outside = ((side.mT @ references)[:, 0] / side.sum(axis=1) for side in sides)
    ratios = (own - (inside + outside) / 2) * (inside - outside)  # LiRA's, at equal variances
    distances = own - outside, own - inside, Evidence(ratios).excess_and_signal
    return np.column_stack([_base(own, references), own, *distances, spread])


def _base(own: Floats, references: Floats) -> Floats:
    return base_score(
        special.log_expit(Evidence(own).signal), special.log_expit(Evidence(references).signal.T)
    )


def _match_scale(references: Floats, unseen: Mask, public: Floats) -> float:
    """Give the shadows' evidence on non-members the target's mean and spread, in place.

    Returns how alike they were: the least ratio of the residuals' or the signals' variances.
    """
    where = unseen[:, :, None]
    references -= references.mean(axis=(0, 1), where=where, dtype=np.float64)
    variances = references.var(axis=(0, 1), where=where, dtype=np.float64)
    ratios = (public.var(axis=0) + _TINY) / (variances + _TINY)
    references *= np.sqrt(ratios)
    references += public.mean(axis=0)
    return float(Evidence(np.minimum(ratios, 1 / ratios)).excess_and_signal.min())
