"""Equip an attack: shadows that are defended if it is informed, and a tuned denoiser."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mia.attacks.attacker import Attacker
from mia.attacks.base import Attack, DecidedScores, Outcome, needs_of, scores_of
from mia.data.blinding import Fold
from mia.data.records import Records
from mia.defenses import applying
from mia.defenses.base import Defense, Denoiser, TrainingDefense
from mia.engine.oracle import Oracle, QueryCounter
from mia.lab.handles import LabModel
from mia.lab.lab import Lab
from mia.lab.shadows import MatchedPlan, ShadowPlan, Shadows, train_shadows
from mia.runtime import progress
from mia.runtime.sealing import Sealed
from mia.runtime.seeds import derive_seed
from mia.settings import describe
from mia.stats.roc import Roc, accuracy_at
from mia.training.base import Learner

_RECORDS_TIMED = 4096


@dataclass(frozen=True, kw_only=True)
class ThreatModel:
    """What the attacker knows and does, whatever its attack."""

    shadow: Callable[[Records], Learner]  # the shadows' recipe, from the public records
    shadows_match: bool
    defense: Defense | None = None  # the target's
    informed: bool = True  # its shadows get that defense
    denoiser: Denoiser | None = None
    given: Sequence[LabModel] = ()  # the shared pool, if it was trained elsewhere
    reference: Records | None = None  # what the shadows' defense learns from, if not the public
    _private: list[Learner] = field(default_factory=list)

    def private(self, defense: TrainingDefense, learner: Learner, public: Records) -> Learner:
        """One recipe for all attacks, which then share even the shadows that cannot be cached."""
        if not self._private:
            self._private.append(defense.private(learner, public))
        return self._private[0]


class Adversary:
    """One attack against one target. It never gets the candidates' roles."""

    def __init__(
        self,
        name: str,
        lab: Lab,
        plan: ShadowPlan,
        threat: ThreatModel,
        fpr: Sequence[float],
        seed: int,
    ) -> None:
        self._name, self._lab, self._plan = name, lab, plan
        self._threat, self._fpr, self._seed = threat, np.array(fpr), seed
        self._pools: dict[tuple[str, int], Shadows] = {}
        self._copied: set[tuple[str, str]] = set()
        self.new_queries = 0  # to the target
        self.denoising: dict[str, object] | None = None

    @property
    def n_shadows(self) -> int:
        return sum(dict(sorted(self._pools.keys())).values())  # the largest count of each plan

    @property
    def shadow_sizes(self) -> list[int]:
        return [shadows.plan.shadow_size for shadows in self._pools.values()]

    def run(self, attack: Attack, target: LabModel, records: Fold) -> Outcome:
        denoiser = self._threat.denoiser
        denoiser = denoiser and self._tuned(denoiser, attack, records)
        if denoiser and self.denoising:
            self.denoising["seconds_per_record"] = _speed(denoiser, target, records.candidates)
        counter = QueryCounter(records, copied=self._copied)
        attacker = self._attacker(target, denoiser, records, counter, needs_of(attack).weights)
        outcome = attack.score(attacker)
        self.new_queries += counter.count
        return outcome

    def _attacker(
        self,
        target: LabModel,
        denoiser: Denoiser | None,
        records: Fold,
        counter: QueryCounter | None = None,
        with_weights: bool = False,
    ) -> Attacker:
        lab, name, seed = self._lab, self._name, derive_seed(self._seed, "attack")
        informed = self._threat.informed

        def seen(model: LabModel, denoises: bool, counter: QueryCounter | None = None) -> LabModel:
            if denoiser and denoises:
                model = applying.denoised(model, denoiser)
            return Oracle.of(model, counter, with_weights and counter is not None)

        def shadows(plan: ShadowPlan, count: int) -> Shadows:
            pool = self.shadows(plan, count, defended=informed)
            # An informed attacker's shadows answer as the target does, so it denoises them too.
            return Shadows(plan, [seen(model, informed) for model in pool.models])

        return Attacker(
            target=seen(target, True, counter),
            candidates=records.candidates,
            public=records.public,
            held_out=records.held_out,
            fpr=self._fpr,
            seed=seed,
            shadows=Sealed(lambda count: shadows(self._plan, self._plan.rounded(count))),
            public_shadows=Sealed(lambda count: shadows(self._public_plan(records), count)),
            regress=Sealed(
                lambda regressor, data, trials: lab.regress(
                    f"{name} regressor", regressor, data, seed, trials
                )
            ),
            fit=Sealed(
                lambda learner, records: lab.fit(f"{name} model", learner, records, seed, "helpers")
            ),
            backbone=Sealed(lab.backbone),
            remember=Sealed(lab.remember),
        )

    def shadows(self, plan: ShadowPlan, count: int, defended: bool) -> Shadows:
        # By its records too: each fold has other public ones, which are the next fold's candidates.
        key = f"{plan.name} {plan.candidates.fingerprint}", count
        if self._threat.given and plan is self._plan:
            self._pools[key] = Shadows(plan, list(self._threat.given[:count]))
        if key not in self._pools:
            public, defense = self._plan.public, self._threat.defense if defended else None
            learner = self._threat.shadow(public)
            if (own := self._threat.reference) is not None:  # no id of theirs is in the pool
                public = dataclasses.replace(own, ids=-1 - own.ids)
            if isinstance(defense, TrainingDefense):
                learner, defense = self._threat.private(defense, learner, public), None
            shadows = train_shadows(self._lab, learner, plan, count)
            if defense:
                shadows = applying.defend_shadows(self._lab, defense, shadows, public)
            self._pools[key] = shadows
        return self._pools[key]

    def _public_plan(self, records: Fold) -> ShadowPlan:
        known = Records.concatenate([records.public, records.held_out])
        seed = derive_seed(self._seed, "public shadows")
        size = (len(known) + 1) // 2
        plan = ShadowPlan if known.person is None else MatchedPlan
        return plan(
            known, known.take(slice(0)), size, seed, "public shadow", False, self._plan.background
        )

    def _tuned(self, denoiser: Denoiser, attack: Attack, records: Fold) -> Denoiser:
        """The variant with which the attack does best against a defended shadow of its own.

        That shadow is drawn apart from the attack's, so none of those reveals its members.
        """
        best, *others = variants = denoiser.variants()
        self.denoising = {"settings": describe(best)}
        if not others:
            return best
        seed = derive_seed(self._seed, "stand-in")
        plan = dataclasses.replace(self._plan, seed=seed, name="stand-in", stacked=False)
        stand_in = self.shadows(plan, 1, defended=True)
        [is_member] = stand_in.trained_on(plan.candidates)

        def merit(variant: Denoiser | None) -> float:
            outcome = attack.score(self._attacker(stand_in.models[0], variant, records))
            groups = scores_of(outcome)[is_member], scores_of(outcome)[~is_member]
            advance(1)
            decides = isinstance(outcome, DecidedScores)
            return accuracy_at(0, *groups) if decides else Roc.of(*groups).auc

        with progress.task("Tuning the denoiser", len(variants) + 1) as advance:
            without, *merits = map(merit, [None, *variants])
        best = variants[int(np.argmax(merits))]
        self.denoising = {"settings": describe(best), "gain_on_shadow": max(merits) - without}
        return best


def _speed(denoiser: Denoiser, target: LabModel, records: Records) -> float:
    answers = target.probabilities(records.take(slice(_RECORDS_TIMED)))
    start = time.perf_counter()
    denoiser.denoise(answers)
    return (time.perf_counter() - start) / len(answers)
