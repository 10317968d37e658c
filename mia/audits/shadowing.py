"""An audit's default shadows: refits of the model, or else stand-ins for them."""

from dataclasses import dataclass, field

from mia.adapters.scikit_learn.refitting import Cloning
from mia.analysis.summary import Finding
from mia.attacks import retrained
from mia.attacks.attacker import file_key
from mia.attacks.needs import Means
from mia.audits import fidelity, strength
from mia.audits.answering import RefitError
from mia.audits.budget import Budget, affordable_shadows, too_few_members
from mia.audits.subject import Subject
from mia.engine.pipeline import Pipeline
from mia.lab.handles import LabModel
from mia.lab.lab import Lab
from mia.lab.shadows import train_shadows
from mia.lab.stand_ins import StandIn
from mia.tasks.scores import Scores
from mia.training.base import Learner
from mia.training.weights import Costs

_FOR_THE_SEARCH = 0.35  # of the shadows' time
_SECONDS_PER_IMAGE = 0.012  # of a small network's training, on two cores


@dataclass
class Shadowing:
    learner: Learner | None = None
    count: int = 0
    stand_in: bool = False
    retrains: bool = False  # the network's last stage, in place of whole shadows
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Planner:
    subject: Subject
    lab: Lab
    pipeline: Pipeline
    budget: Budget
    wanted: int | None  # by the user
    may_stand_in: bool = True

    def refits(self, refit: Learner | None) -> tuple[Shadowing, str]:
        """Without any, also the reason."""
        if self.wanted == 0:
            return Shadowing(), "n_shadows is 0. Leave it out, or raise it"
        if not refit:
            return Shadowing(), strength.CANNOT_REFIT
        if self.wanted:
            return Shadowing(refit, max(self.wanted, 2)), ""
        try:
            count, reason = affordable_shadows(self.lab, refit, self.pipeline.plan, self.budget)
            if count:
                train_shadows(self.lab, refit, self.pipeline.plan, count)
            return Shadowing(refit, count), reason
        except RefitError as error:
            source, reason = self.subject.source, f"{error.reason}. {error.remedy}"
            if source and not isinstance(source.train, Cloning):
                return Shadowing(findings=[lacking(reason, "failed_train")]), reason
            return Shadowing(), reason

    def best(
        self, refit: Learner | None, target: LabModel, means: Means, costs: Costs | None
    ) -> Shadowing:
        if isinstance(means.task, Scores) and not self.wanted:
            return Shadowing()
        own, reason = self.refits(refit)
        if own.count or own.findings:
            return own
        records = self.pipeline.plan.pool
        if self.may_stand_in and self.wanted != 0 and self.subject.has_labels and means.features:
            if costs and costs.retraining and not self.wanted:
                if (seconds := costs.retraining * len(records)) < self.budget.for_shadows:
                    return self._retrained(target, reason)
                reason += f". {self.budget.too_short('Stand-ins', seconds)}"
            elif StandIn().ladders(records) and not too_few_members(self.pipeline.plan):
                return self._stand_ins(target, reason)
        return Shadowing(learner=refit, findings=[lacking(reason)])

    def _retrained(self, target: LabModel, reason: str) -> Shadowing:
        blinded, weights = self.pipeline.blinded, target.weights()
        key = file_key(retrained.NAME, weights, blinded.candidates)  # as `combined` finds them
        values = self.lab.remember(key, lambda: retrained.retrained(weights, blinded.candidates))
        if not values.size:
            return Shadowing(findings=[lacking(reason)])
        found = fidelity.unlike_retrained(retrained.Retrained(*values.T), blinded.row_key.member)
        noted = _standing_in("the model's own trunk with a new last stage", reason)
        return Shadowing(retrains=True, findings=[noted, *found])

    def _stand_ins(self, target: LabModel, reason: str) -> Shadowing:
        lab, plan, seconds = self.lab, self.pipeline.plan, self.budget.for_shadows
        least = (2 + plan.group_size) * plan.shadow_size * _SECONDS_PER_IMAGE
        least *= plan.pool.modality.has_pixels
        if seconds <= least and not self.wanted:
            too_short = self.budget.too_short("Stand-ins", least)
            return Shadowing(findings=[lacking(f"{reason}. {too_short}")])
        choice = StandIn().like(target, lab, plan, _FOR_THE_SEARCH * seconds - least / 2)
        count = max(self.wanted or 0, 2)
        if not self.wanted:
            count, too_short = affordable_shadows(lab, choice.learner, plan, self.budget)
            if not count:
                return Shadowing(findings=[lacking(f"{reason}. Of stand-ins, {too_short}")])
        shadows = train_shadows(lab, choice.learner, plan, plan.rounded(count))
        found = fidelity.unlike_stand_ins(self.subject, self.pipeline.blinded, shadows)
        noted = _standing_in(choice.name, reason)
        return Shadowing(choice.learner, count, stand_in=True, findings=[noted, *found])


def lacking(reason: str, kind: str = "no_shadows") -> Finding:
    return {"kind": kind, "message": f"No shadow models were used, as {reason}."}


def _standing_in(what: str, reason: str) -> Finding:
    message = f"The shadows are stand-ins ({what}), as {reason}."
    return {"kind": "stand_ins", "message": message}
