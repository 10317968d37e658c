"""Run a subject through the pipeline, with its non-members cross-fitted."""

import tempfile
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError

from mia import progress
from mia.adversary import Knowledge
from mia.arrays import Ints
from mia.attacks.base import Attack
from mia.attacks.marginal import Marginal
from mia.attacks.regression import RegressionAttack
from mia.attacks.surrogate import NeighbourAttack
from mia.audits import choice
from mia.audits.subject import Answered, Refit, Subject
from mia.data.blinding import N_FOLDS
from mia.data.split import MIN_RECORDS_PER_ROLE, Split
from mia.errors import InputError, first_line
from mia.lab.handles import MemoryModel
from mia.lab.lab import Lab
from mia.lab.shadows import train_shadows
from mia.pipeline import Pipeline, name_of
from mia.report import verdict
from mia.report.findings import Finding
from mia.report.results import Results
from mia.seeds import derive_rng
from mia.settings import Levels, Natural, Positive, Several, describe, settings
from mia.stats.calibration import records_needed

_MIN_SAMPLE = 5000


@settings
class Audit:
    attacks: Several[Any] | None = None  # names or objects; None: the strongest that fit the time
    n_shadows: Natural | None = None  # None: as many as fit the time
    fpr: Levels = (0.01, 0.001)
    seed: Natural = 0
    time_budget: Positive = 300.0  # seconds; half for the surrogate and half for shadows
    max_tpr: float | None = None  # the release gate's limit, at the first level

    @classmethod
    def checked(cls, **options: Any) -> Self:
        try:
            audit = cls(**options)
        except ValidationError as error:
            problem = error.errors()[0]
            name, reason = problem["loc"][0], problem["msg"].removeprefix("Value error, ")
            if name in ("fpr", "max_tpr"):
                reason = "give a fraction between 0 and 1, such as 0.01 for 1%"
            raise InputError(f"{name}={problem['input']} is not possible: {reason}.") from error
        if audit.max_tpr is not None:
            verdict.check_limit(audit.max_tpr, audit.fpr[0])
        choice.named(audit.attacks or (), audit.n_shadows)
        return audit

    def run(self, subject: Subject) -> Results:
        _check_sizes(subject, MIN_RECORDS_PER_ROLE)
        subject.check_labels(of_members=True)
        results = self._results(subject, baselines=True)
        if self.max_tpr is not None:
            results.summary["gate"] = verdict.gate(results.summary, results.scores, self.max_tpr)
        return results

    def infer(self, subject: Subject) -> pd.DataFrame:
        """The subject's "members" are the records of unknown membership."""
        _check_sizes(subject, 1)
        subject.check_labels(of_members=False)
        [level], known = self.fpr[:1], (~subject.is_member).sum()
        if len(self.fpr) > 1 or len(self.attacks or ()) > 1:
            raise InputError("A decision rests on one attack and one FPR level. Give one of each.")
        if known < (needed := records_needed(level) * N_FOLDS):
            raise InputError(
                f"An FPR of {verdict.percent(level)} needs {needed:,} known non-members, and there "
                f"are {known:,}. Give more, or raise the FPR."
            )
        results = self._results(subject, baselines=False)
        table = results.scores[results.scores["role"] == "member"].reset_index(drop=True)
        table = table.filter(["record", "id", "score", "p_value"]).assign(
            member=table["p_value"] <= level
        )
        table.attrs["findings"] = [
            finding
            for finding in results.summary["findings"]
            if finding["kind"] in ("shift", "wrong_classes", "no_labels")
        ]
        for finding in table.attrs["findings"]:
            progress.say(f"Note: {finding['message']}")
        return table

    def _results(self, subject: Subject, baselines: bool) -> Results:
        noticed = [] if subject.has_labels else [_finding("no_labels", _NO_LABELS)]
        rows = self._sample(subject, noticed) if baselines else subject.records.ids
        members, nonmembers = (
            subject.records.take(rows[subject.is_member[rows] == side]) for side in (True, False)
        )
        none = nonmembers.take(slice(0))
        split = Split(members, nonmembers, calibration=none, public=none)
        # What the attacks compute from the user's data is gone when the audit ends.
        with tempfile.TemporaryDirectory() as cache:
            lab = Lab(Path(cache))
            pipeline = Pipeline(lab, split, self.fpr, self.seed, subject.groups)
            ids, source = pipeline.blinded.record_ids, subject.source
            refit = Refit(subject, ids) if source and source.train and source.labels else None
            if self.attacks:
                attacks = choice.named(self.attacks, self.n_shadows)
            else:
                attacks = [choice.without_shadows(members, len(members), len(nonmembers))]
                if baselines:
                    attacks = [*dict.fromkeys([Marginal(), *attacks])]
                    attacks += self._shadow_attacks(lab, pipeline, refit, noticed)
            for attack in attacks:
                _check_attack(attack, subject, refit)
            pipeline.check(attacks)
            model = Answered(subject, ids, subject.logits, source and source.model)
            knowledge = Knowledge(
                shadow=lambda _: refit or _no_shadows(),
                shadows_match=len(rows) == len(subject.records),
            )
            results = pipeline.run(
                attacks, MemoryModel(model, model, 0), knowledge, noticed=noticed
            )
        results.summary["config"] = describe(self) | {"attacks": describe(attacks)}
        if not subject.has_labels:
            results.summary["target"] = dict.fromkeys(results.summary["target"])
        if subject.ids is not None:
            results.scores["id"] = subject.ids.array[results.scores["record"].to_numpy()]
        return results

    def _sample(self, subject: Subject, noticed: list[Finding]) -> Ints:
        """Fewer records, rather than a weaker attack, where the surrogate would take too long."""
        rows = subject.records.ids
        size = max(int(self.time_budget / 2 / choice.SURROGATE_SECONDS), _MIN_SAMPLE)
        if self.attacks or not subject.records.has_features or len(rows) <= size:
            return rows
        order = derive_rng(self.seed, "sample").permutation(rows)
        smaller, larger = sorted(
            (order[subject.is_member[order] == side] for side in (True, False)), key=len
        )
        smaller = smaller[: size // 2]
        message = (
            f"To fit the time budget of {self.time_budget:g} s, a random {size:,} of the "
            f"{len(rows):,} records were audited. With all of them an attack may find more."
        )
        noticed.append(_finding("sampled", message))
        return np.sort(np.r_[smaller, larger[: size - len(smaller)]])

    def _shadow_attacks(
        self, lab: Lab, pipeline: Pipeline, refit: Refit | None, noticed: list[Finding]
    ) -> list[Attack]:
        plan, count = pipeline.plan, self.n_shadows
        if count and refit:
            pipeline.check([choice.with_shadows(plan.candidates, max(count, 2))])
        elif count:
            _no_shadows()
        reason = "n_shadows is 0" if count == 0 else "the model cannot be refitted here"
        if refit and count != 0:
            try:
                count = count or choice.affordable_shadows(lab, refit, plan, self.time_budget / 2)
                if count:
                    train_shadows(lab, refit, plan, count := max(count, 2))
                    return [choice.with_shadows(plan.candidates, count)]
                reason = "enough of them would not fit the time budget"
            except Exception as error:  # the user's training may raise anything
                reason = f"refitting the model failed ({first_line(error)})"
                if self.n_shadows:
                    raise InputError(f"There can be no shadows, as {reason}.") from error
        message = f"No shadow models were used, as {reason}. An attacker with them may find more."
        noticed.append(_finding("no_shadows", message))
        return []


_NO_LABELS = (
    "There are no labels, so each record's predicted class stands in for its label. An attacker "
    "who knows the labels may find much more."
)


def _finding(kind: str, message: str) -> Finding:
    return {"kind": kind, "message": message}


def _no_shadows() -> NoReturn:
    raise InputError(
        "Shadows need labels, and a model that can be cloned and refitted or a `train` function. "
        "Give those, or choose attacks without shadows, such as surrogate."
    )


def _check_attack(attack: Attack, subject: Subject, refit: Refit | None) -> None:
    if getattr(attack, "n_shadows", 0) and not refit:
        _no_shadows()
    if isinstance(attack, NeighbourAttack | RegressionAttack) and not subject.records.has_features:
        raise InputError(
            f"The attack '{name_of(attack)}' needs the records' features. Give them, or choose "
            "contrast."
        )


def _check_sizes(subject: Subject, min_members: int) -> None:
    members, nonmembers = subject.is_member.sum(), (~subject.is_member).sum()
    if members < min_members or nonmembers < N_FOLDS * MIN_RECORDS_PER_ROLE:
        raise InputError(
            f"There are {members:,} members and {nonmembers:,} non-members. At least "
            f"{min_members} and {N_FOLDS * MIN_RECORDS_PER_ROLE} are needed, and 198 non-members "
            "for an FPR of 1%."
        )
