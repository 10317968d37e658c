"""Hide the roles, run attacks, and only then compare their scores with the roles."""

import functools
import importlib.metadata
import platform
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from mia.analysis import canaries, evaluation, findings
from mia.analysis.shift import shift
from mia.analysis.subgroups import subgroups_of
from mia.analysis.summary import AttackRow, Finding, Identity, Run, Subgroup
from mia.analysis.verdict import concluded
from mia.attacks.base import Attack, DecidedScores, Outcome, needs_of, scores_of
from mia.attacks.needs import Means, Needs
from mia.data.blinding import Blinded, Fold
from mia.data.split import Split
from mia.data.text import STRING
from mia.engine.adversary import Adversary, ThreatModel
from mia.engine.export import exported
from mia.errors import InputError, MiaError
from mia.lab.handles import LabModel
from mia.lab.lab import Lab
from mia.lab.shadows import MatchedPlan, ShadowPlan, Shadows
from mia.report.results import Results
from mia.report.shown import shown
from mia.runtime.seeds import derive_seed
from mia.settings import name_of
from mia.tasks.base import Parts
from mia.training.base import Checkable

_LIBRARIES = (
    "mia-lab", "catboost", "numpy", "opacus", "optuna", "pandas", "peft", "pytorch-lightning",
    "scikit-learn", "scipy", "timm", "torch", "transformers",
)  # fmt: skip


class Pipeline:
    """Attacks on one split."""

    def __init__(
        self,
        lab: Lab,
        split: Split,
        fpr: Sequence[float],
        seed: int,
        groups: pd.DataFrame | None = None,  # indexed by the records' ids
        has_labels: bool = True,  # False: the model's predictions stand in for them
    ) -> None:
        self._lab, self.split, self._fpr, self._seed = lab, split, fpr, seed
        self.blinded = blinded = Blinded.of(split, seed)
        self._groups = None if groups is None else groups.loc[blinded.record_ids]
        self._has_labels, self._has_people = has_labels, split.member.person is not None
        plan = MatchedPlan if self._has_people or blinded.key.n_folds > 1 else ShadowPlan
        size = len(split.member)
        if split.planting:  # that size would tell how many coins fell heads
            size = (size + len(split.nonmember)) // 2
        self.plan = plan(
            blinded.candidates,
            blinded.public,
            size,
            derive_seed(seed, "shadows"),
            background=split.background,
        )

    def check(self, attacks: Sequence[Attack], means: Means) -> None:
        """That they can run. It trains nothing."""
        for name, attack in _by_name(attacks).items():
            if lack := needs_of(attack).unmet(means):
                raise InputError(f"The attack '{name}' {lack}.")
            if isinstance(attack, Checkable):
                attack.check(self.split.member)
            _check_shadow_count(name, needs_of(attack), self.plan)

    def prepare_shadows(self, attacks: Sequence[Attack], threat: ThreatModel) -> Shadows | None:
        """Those of the shared pool, which need no target."""
        counts = (needs.shadows for needs in map(needs_of, attacks) if needs.shared_pool)
        if not (count := max(counts, default=0)):
            return None
        adversary = self._adversary("", threat)
        return adversary.shadows(self.plan, self.plan.rounded(count), threat.informed)

    def search(self, attacks: Sequence[Attack], target: LabModel, threat: ThreatModel) -> None:
        """Run the attacks that search, for what they choose. Nothing is evaluated."""
        for name, attack in _by_name(attacks).items():
            if needs_of(attack).searches:
                for records in self.blinded.folds():
                    self._adversary(name, threat).run(attack, target, records)

    def run(
        self,
        attacks: Sequence[Attack],
        target: LabModel,
        threat: ThreatModel,
        undefended: LabModel | None = None,
        noticed: Sequence[Finding] = (),
        export_shadows: bool = False,
    ) -> Results:
        split, blinded = self.split, self.blinded
        real = Blinded.of(split.real, self._seed) if split.real else blinded
        utility = evaluation.utility(real, target, self._has_labels)
        defense = None
        if undefended:
            defense = evaluation.cost_of_defense(
                name_of(threat.defense), threat.informed, real, target, undefended
            )
        named = _by_name(attacks).items()
        rows, tables = zip(
            *(self._run_attack(*each, target, threat) for each in named), strict=True
        )
        found = [*noticed, *shift(split, self._seed, self._has_labels, noticed)]
        found += findings.repeated_rows(split)
        unit = "people" if self._has_people else "records"
        found += findings.too_few_records(blinded.key, self._fpr, unit)
        if not split.is_random:
            found += findings.mix_ups(blinded, target)
        if sizes := [size for row in rows if (size := row["shadow_size"])]:
            found += findings.shadow_mismatch(
                min(sizes), self.plan.target_size, threat.shadows_match
            )
            found += findings.uninformed_attacker(defense)
        scores = pd.concat(tables, ignore_index=True)
        people = (
            {role: len(split[role].people) for role in split.roles} if self._has_people else None
        )
        run: Run = {
            "config": {},
            "data": None,
            "sweep": None,
            "versions": {"python": platform.python_version()} | _library_versions(),
            "task": split.member.task.name,
            "records": {role: len(split[role]) for role in split.roles},
            "people": people,
            "folds": blinded.key.n_folds,
            "target": utility,
            "defense": defense,
            "tuned": self._lab.ledger.recipes,
            "models_trained": self._lab.ledger.models_trained,
            "findings": found + findings.useless_denoiser(rows),
            "attacks": list(rows),
            "attacker": None,
            "release": None,
            "subject": self._identity(),
            "subgroups": None if split.planting else self._subgroups(tables),
            "canaries": split.planting and canaries.described(split.planting, threat.defense),
        }
        summary, curves = concluded(run, scores, self._parts()), self._lab.ledger.curves
        arrays = None
        if export_shadows:
            arrays = exported(blinded, target, self.prepare_shadows(attacks, threat))
        results = Results(summary, scores, curves, arrays)
        exposed = results.most_exposed()["record"]
        records = blinded.candidates.take(pd.Index(blinded.record_ids).get_indexer(exposed))
        scores["shown"] = pd.Series(shown(records, self._has_labels), exposed.index, STRING)
        return results

    def _identity(self) -> Identity:
        """The caller knows the model."""
        return {
            "date": datetime.now(UTC).date().isoformat(),
            "name": None,
            "kind": None,
            "hash": None,
            "hashed": None,
            "members": self.split.member.fingerprint,
            "nonmembers": self.split.nonmember.fingerprint,
            "not_run": {},
        }

    def _subgroups(self, tables: Sequence[pd.DataFrame]) -> list[Subgroup]:
        blinded = self.blinded
        rows = blinded.candidates.people.first_rows
        p_values = [table["p_value"].sort_index().to_numpy()[rows] for table in tables]
        records = (
            blinded.candidates
            if len(rows) == len(blinded.candidates)
            else blinded.candidates.take(rows)
        )
        return subgroups_of(records, blinded.key, p_values, self._fpr[0], self._has_labels)

    def _parts(self) -> Parts:
        """The classes and groups, in the order of the score table."""
        candidates, order = self.blinded.candidates, np.argsort(self.blinded.record_ids)
        parts = [*candidates.task.parts(candidates.labels, candidates.classes)] * self._has_labels
        if self._groups is not None:
            parts += self._groups.items()
        return [(name, values.iloc[order].reset_index(drop=True)) for name, values in parts]

    def _run_attack(
        self, name: str, attack: Attack, target: LabModel, threat: ThreatModel
    ) -> tuple[AttackRow, pd.DataFrame]:
        lab, blinded = self._lab, self.blinded
        adversary = self._adversary(name, threat)
        start, n_used = lab.clock(), len(lab.ledger.used)
        outcome = self._cross_fit(name, lambda records: adversary.run(attack, target, records))
        seconds = lab.clock() - start

        row_scores, outcome = scores_of(outcome), evaluation.by_person(blinded, outcome)
        scores = scores_of(outcome)
        columns = {"score": scores, "p_value": blinded.key.p_values(scores)}
        columns["exposure"] = blinded.key.exposure(scores)
        row: AttackRow = {
            "name": name,
            "n_shadows": adversary.n_shadows,
            "shadow_size": min(adversary.shadow_sizes, default=None) or None,
            "seconds": seconds + lab.ledger.seconds_saved(n_used),
            "seconds_in_this_run": seconds,
            "new_queries": adversary.new_queries,
            "reads_weights": needs_of(attack).weights,
            "denoise": adversary.denoising,
            **evaluation.figures(blinded, outcome, columns["p_value"], self._fpr),
        }
        if self._groups is not None:
            row["groups"], columns["group_p_value"] = evaluation.by_group(
                blinded, self._groups, scores, columns["p_value"], self._fpr
            )
        return row, evaluation.score_table(blinded, name, columns, row_scores)

    def _adversary(self, name: str, threat: ThreatModel) -> Adversary:
        return Adversary(name, self._lab, self.plan, threat, self._fpr, self._seed)

    def _cross_fit(self, name: str, run: Callable[[Fold], Outcome]) -> Outcome:
        """Each candidate's score from the round of its own fold."""
        key, scores = self.blinded.row_key, np.empty(len(self.blinded.candidates))
        for fold, records in enumerate(self.blinded.folds()):
            outcome, rows = run(records), records.candidates.ids
            own = scores_of(outcome)
            if own.shape != rows.shape or not np.isfinite(own).all():
                raise MiaError(f"The attack '{name}' must give one finite score per candidate.")
            scores[key.folds == fold] = own[key.folds[rows] == fold]
        if key.n_folds == 1:
            return outcome
        return DecidedScores(scores) if isinstance(outcome, DecidedScores) else scores


def _by_name(attacks: Sequence[Attack]) -> dict[str, Attack]:
    named: dict[str, Attack] = {}
    for position, attack in enumerate(attacks, start=1):
        name = name_of(attack)
        named[f"{name}#{position}" if name in named else name] = attack
    return named


def _check_shadow_count(name: str, needs: Needs, plan: ShadowPlan) -> None:
    if fewest := needs.fewest_shadows:
        needed, size = fewest(plan.group_size), plan.group_size
        side = "in"
        if isinstance(plan, MatchedPlan) and plan.leaves_out:
            needed, side = fewest(2) // 2 * size, "out of"
        if plan.rounded(needs.shadows) < needed:
            raise InputError(
                f"attack.n_shadows={needs.shadows} is too few: with these settings {name} "
                f"needs {needed}, as each candidate is {side} 1 of every {size} shadows."
            )


@functools.cache
def _library_versions() -> dict[str, str]:
    return {
        name: distribution.version
        for name in _LIBRARIES
        for distribution in importlib.metadata.distributions(name=name)
    }
