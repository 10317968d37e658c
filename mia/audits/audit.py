"""Run a subject through the pipeline, with its non-members cross-fitted."""

from contextlib import suppress
from functools import partial
from typing import Any, Literal, NoReturn, Self

import numpy as np
import pandas as pd

from mia.analysis import gate, verdict
from mia.analysis.summary import Finding
from mia.analysis.words import percent
from mia.arrays import Ints
from mia.attacks.base import Attack, needs_of, within
from mia.attacks.boundary import Boundary
from mia.attacks.learned import Learned
from mia.attacks.loss import with_loss
from mia.attacks.marginal import Marginal
from mia.attacks.needs import SHADOWS_NEED, Means
from mia.attacks.surrogate import Surrogate
from mia.audits import checks, choice, identity, outside_shadows, strength
from mia.audits.answering import Answered, Refit, RefitError
from mia.audits.budget import Budget
from mia.audits.outside_shadows import OutsideShadows
from mia.audits.probing import Probing, hides_scores
from mia.audits.release import ModelFile
from mia.audits.shadowing import Planner, Shadowing
from mia.audits.subject import Subject
from mia.data.blinding import N_FOLDS
from mia.data.canaries import split_of
from mia.data.modalities.texts import Texts
from mia.data.split import MIN_RECORDS_PER_ROLE, Split
from mia.engine.adversary import ThreatModel
from mia.engine.pipeline import Pipeline
from mia.errors import InputError
from mia.lab.handles import MemoryModel
from mia.lab.lab import Lab
from mia.lab.shadows import Shadows, train_shadows
from mia.report.results import Results
from mia.runtime import progress
from mia.runtime.scratch import scratch_folder
from mia.runtime.seeds import derive_rng
from mia.settings import Levels, Natural, Positive, Several, checked, describe, settings
from mia.stats.calibration import records_needed
from mia.stats.collection import collection_p_value
from mia.tasks.scores import Scores
from mia.training.weights import Costs

_NOTES_ON_DECISIONS = (
    "shift",
    "wrong_classes",
    "no_labels",
    "no_features",
    "varying_answers",
    "coarse",
    "no_base",
    "empty_texts",
)


@settings
class Audit:
    attacks: Several[Any] | None = None  # names or objects; None: the strongest that fit the time
    n_shadows: Natural | None = None  # None: as many as fit the time
    fpr: Levels = (0.01, 0.001)
    seed: Natural = 0
    time_budget: Positive = 300.0  # seconds, queries included
    max_tpr: float | None = None  # the release gate's limit, at the first level
    allow_weak: bool = False  # the gate may pass on an audit that is not full strength
    export_shadows: bool = False
    release: Literal["weights", "api"] = "weights"  # what others get of the model
    name: str | None = None  # of the model, for the report

    @classmethod
    def checked(cls, **options: Any) -> Self:
        audit = checked(cls, **options)
        if audit.max_tpr is not None:
            gate.check_limit(audit.max_tpr, audit.fpr[0])
        choice.chosen(audit.attacks or (), audit.n_shadows)
        return audit

    def run(self, subject: Subject, shadows: Any = None) -> Results:
        """`shadows` are the user's own, if any."""
        _check_sizes(subject, MIN_RECORDS_PER_ROLE)
        subject.check_labels(of_members=True)
        if shadows is not None and subject.records.task.has_tokens:
            raise InputError("Give a language model's shadows as `train`, or use mia.audit_scores.")
        if not (task := subject.records.task).has_classes:
            progress.say(f"The task is {task.name}.")
        results = self._results(
            subject, True, None if shadows is None else OutsideShadows.of(shadows, subject)
        )
        if self.max_tpr is not None:
            results.summary["gate"] = gate.gate(results.summary, self.max_tpr, self.allow_weak)
        return results

    def on_canaries(self, subject: Subject) -> Results:
        """With few attacks, as each costs confidence, and no checks made for real records."""
        return self._results(subject, knows_members=False)

    def infer(self, subject: Subject) -> pd.DataFrame:
        """The subject's "members" are the records of unknown membership."""
        _check_sizes(subject, 1)
        subject.check_labels(of_members=False)
        [level], (_, known) = self.fpr[:1], subject.sizes
        if len(self.fpr) > 1 or len(self.attacks or ()) > 1:
            raise InputError("A decision rests on one attack and one FPR level. Give one of each.")
        if known < (needed := records_needed(level) * N_FOLDS):
            raise InputError(
                f"An FPR of {percent(level)} needs {needed:,} known non-members, and there "
                f"are {known:,}. Give more, or raise the FPR."
            )
        results = self._results(subject, knows_members=False)
        scores, asked = results.scores, np.flatnonzero(subject.is_member)
        table = scores[scores["role"] == "member"].set_index("record").reindex(asked)
        table = table.reset_index(names="record").fillna({"p_value": 1.0})  # an empty text
        if subject.ids is not None:
            table["id"] = subject.ids.array[asked]
        table = table.filter(["record", "id", "score", "p_value"]).assign(
            member=table["p_value"] <= level
        )
        each = scores.drop_duplicates("person") if "person" in scores else scores
        table.attrs["collection_p_value"] = collection_p_value(
            *(
                column.to_numpy()
                for column in (each["score"], each["role"] == "member", each["fold"])
            )
        )
        table.attrs["findings"] = [
            each for each in results.summary["findings"] if each["kind"] in _NOTES_ON_DECISIONS
        ]
        for finding in table.attrs["findings"]:
            progress.say(f"Note: {finding['message']}")
        return table

    def _results(
        self, subject: Subject, knows_members: bool, outside: OutsideShadows | None = None
    ) -> Results:
        budget, is_default = Budget(self.time_budget, subject), knows_members and not self.attacks
        noticed, rows = strength.lacking_in(subject), subject.records.ids
        is_api = self.release == "api"
        # Tried on records in random order, as an attack gets them.
        tried = ModelFile(subject, derive_rng(self.seed, "trial").permutation(rows), is_api)
        costs = tried.costs if isinstance(tried.costs, Costs) else None
        if knows_members and not isinstance(subject.records.task, Scores):
            noticed += tried.findings()
        if is_default:
            rows, sampled = budget.affordable_rows(costs, self.seed)
            noticed += sampled
        # What the attacks compute from the user's data is gone when the audit ends.
        with scratch_folder() as cache:
            lab = Lab(cache)
            pipeline = self._pipeline(lab, subject, rows)
            ids, source = pipeline.blinded.all_ids, subject.source
            probes = bool(source) and subject.records.task.has_classes and hides_scores(noticed)
            alters = probes or any(needs_of(a).live_queries for a in self._chosen(subject, None))
            refit = (
                Refit(subject, ids, alters) if source and source.train and source.labels else None
            )
            means = tried.added_to(
                Means(subject.records.task, subject.records.has_features, bool(source), bool(refit))
            )
            file = ModelFile(subject, ids, is_api)
            model = Answered(subject, ids, subject.outputs, source and source.model, file=file)
            target, shadowing = MemoryModel(model, model, 0), Shadowing(refit)
            given = outside.join(pipeline) if outside else []
            if outside:
                means = means._replace(shadows=True, online=outside.are_online)
                noticed.append(outside_shadows.FINDING)
            elif is_default:
                # Labels alone say too little of a model to choose stand-ins by.
                has_scores = all(finding["kind"] != "classes_only" for finding in noticed)
                planner = Planner(subject, lab, pipeline, budget, self.n_shadows, has_scores)
                shadowing = planner.best(refit, target, means, costs)
                means = means._replace(shadows=bool(shadowing.learner))
            attacks, is_complete = self._planned(
                subject, pipeline, means, knows_members, shadowing, outside, len(given)
            )
            are_refits = not (outside or shadowing.stand_in)
            if probes and means.features:
                probing = Probing(target, pipeline.plan, budget)
                attacks, noticed = self._probed(
                    probing, attacks, noticed, are_refits, is_complete, knows_members
                )
            if subject.planted:
                attacks = with_loss(attacks, subject.records.task)
            pipeline.check(attacks, means)
            threat = ThreatModel(
                shadow=lambda _: shadowing.learner or no_shadows(), shadows_match=True, given=given
            )
            noticed += shadowing.findings
            if knows_members:
                shadows = pipeline.prepare_shadows(attacks, threat) if are_refits else None
                one_refit = partial(self._one_refit, lab, pipeline, None if outside else refit)
                noticed += checks.clustered_rows(subject)
                noticed += checks.check_model(
                    subject, pipeline.blinded, shadows, one_refit, self.max_tpr is not None
                )
            results = pipeline.run(attacks, target, threat, None, noticed, self.export_shadows)
        self._conclude(results, subject, attacks, is_complete, pipeline, means)
        return results

    def _planned(
        self,
        subject: Subject,
        pipeline: Pipeline,
        means: Means,
        knows_members: bool,
        shadowing: Shadowing,
        outside: OutsideShadows | None,
        n_given: int,
    ) -> tuple[list[Attack], bool]:
        """The attacks, with whether they leave out none that mia would choose."""
        sizes = len(pipeline.split.member), len(pipeline.split.nonmember)
        plain, mixed = choice.without_shadows(means, *sizes), choice.are_mixed(*sizes)
        usual = [*dict.fromkeys([Marginal(), plain]), *choice.on_the_file(means, mixed)]
        if not self.attacks and not knows_members:
            return choice.on_everything(means, mixed, 0, False) * mixed or [plain], True
        attacks, is_complete = usual, True
        if self.attacks:
            wanted = (n_given or None) if self.n_shadows is None else self.n_shadows
            attacks = within(self._chosen(subject, wanted), means)
            is_complete = any(map(strength.is_strongest, attacks))
            # On some models the other attacks find more, so no gate passes without them.
            if is_complete and self.max_tpr is not None:
                attacks = [attack for attack in usual if attack not in attacks] + attacks
            is_complete &= all(attack in attacks for attack in usual)
        elif outside:
            attacks.append(outside.usual_attack(means, pipeline.plan, self.n_shadows))
        elif shadowing.count or self.n_shadows:
            count = shadowing.count or max(self.n_shadows or 0, 2)
            attacks.append(choice.with_shadows(means, pipeline.plan, count))
        attacks = outside.fitted(attacks) if outside else attacks
        if is_complete:
            count = max(
                (needs_of(a).shadows for a in attacks if strength.is_strongest(a)), default=0
            )
            last = choice.on_everything(means, mixed, count, shadowing.retrains)
            if last and count and not any(type(attack) is Learned for attack in attacks):
                last.insert(0, choice.with_shadows(means, pipeline.plan, count))  # by queries alone
            missing = [attack for attack in last if attack not in attacks]
            if self.attacks and self.max_tpr is None:
                return attacks, not missing
            attacks += missing
        return attacks, is_complete

    def _probed(
        self,
        probing: Probing,
        attacks: list[Attack],
        noticed: list[Finding],
        are_refits: bool,
        is_complete: bool,
        knows_members: bool,
    ) -> tuple[list[Attack], list[Finding]]:
        is_wanted = not self.attacks or (is_complete and self.max_tpr is not None)
        if is_wanted and not any(type(attack) is Boundary for attack in attacks):
            count = max(needs_of(attack).shadows for attack in attacks) * are_refits
            is_mixed = all(a.contrast for a in attacks if type(a) is Surrogate)
            added, lacks = probing.affordable(count, is_mixed)
            noticed = noticed + lacks
            if knows_members:
                attacks = attacks + added
            elif not any(needs_of(attack).weights for attack in attacks):
                attacks = added or attacks
        return attacks, probing.settled(noticed, attacks, are_refits, self.release == "api")

    def _chosen(self, subject: Subject, n_shadows: int | None) -> list[Attack]:
        return choice.chosen(
            self.attacks or (), n_shadows, isinstance(subject.records.features, Texts)
        )

    def _pipeline(self, lab: Lab, subject: Subject, rows: Ints) -> Pipeline:
        if subject.planted:
            roles, planting = subject.planted
            split = split_of(subject.records.take(rows), roles[rows], planting)
            return Pipeline(lab, split, self.fpr, self.seed, has_labels=False)
        members, nonmembers = (
            subject.records.take(rows[subject.is_member[rows] == side]) for side in (True, False)
        )
        none = nonmembers.take(slice(0))
        split = Split(members, nonmembers, calibration=none, public=none)
        return Pipeline(lab, split, self.fpr, self.seed, subject.groups, subject.has_labels)

    def _conclude(
        self,
        results: Results,
        subject: Subject,
        attacks: list[Attack],
        is_complete: bool,
        pipeline: Pipeline,
        means: Means,
    ) -> None:
        summary, source = results.summary, subject.source
        identity.identify(
            results, self._model_of(subject), source and source.file, subject.outputs, self.name
        )
        assert summary["subject"]
        summary["subject"]["not_run"] = identity.not_run(attacks, means)
        summary["release"] = self.release
        summary["config"] = describe(self) | {"attacks": describe(attacks)}
        summary["attacker"] = strength.attacker_of(
            attacks, self._weaknesses(summary["findings"]), is_complete, pipeline.plan
        )
        summary["verdict"] = verdict.verdict_of(summary)
        if subject.ids is not None:
            results.scores["id"] = subject.ids.array[results.scores["record"].to_numpy()]
        if subject.rows is not None:
            results.scores["record"] = subject.rows[results.scores["record"].to_numpy()]

    def _model_of(self, subject: Subject) -> Any:
        return subject.source and subject.source.model

    def _weaknesses(self, found: list[Finding]) -> list[Finding]:
        """Those that may keep an audit from full strength."""
        return found

    def _one_refit(self, lab: Lab, pipeline: Pipeline, refit: Refit | None) -> Shadows | None:
        if refit and self.n_shadows != 0:
            with suppress(RefitError):
                return train_shadows(lab, refit, pipeline.plan, 1)
        return None


def no_shadows() -> NoReturn:
    """For an attack that did not declare its shadows."""
    raise InputError(f"{SHADOWS_NEED}.")


def _check_sizes(subject: Subject, min_members: int) -> None:
    members, nonmembers = subject.sizes
    if members < min_members or nonmembers < N_FOLDS * MIN_RECORDS_PER_ROLE:
        counted = "" if subject.records.person is None else ", counting each person or id once"
        raise InputError(
            f"There are {members:,} members and {nonmembers:,} non-members{counted}. At least "
            f"{min_members} and {N_FOLDS * MIN_RECORDS_PER_ROLE} are needed, and 198 non-members "
            "for an FPR of 1%."
        )
