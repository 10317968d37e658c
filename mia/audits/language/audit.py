"""A language model through the pipeline. At full strength it needs its base, and no shadows."""

import time
from typing import TYPE_CHECKING, Any

import numpy as np

from mia.analysis.findings import are_higher
from mia.analysis.summary import Finding
from mia.arrays import Ints, Mask
from mia.attacks.base import Attack, needs_of
from mia.attacks.gradient import Gradient
from mia.attacks.loss import Loss
from mia.attacks.needs import GIVE_BASE, IS_API, Means
from mia.attacks.surrogate import Surrogate
from mia.attacks.wbc import WindowComparison
from mia.audits import budget, choice, strength
from mia.audits.audit import Audit, no_shadows
from mia.audits.language.answering import Retune, Spoken
from mia.audits.language.marking import mark
from mia.audits.language.settling import check_answers, settled
from mia.audits.language.subject import LanguageSubject
from mia.audits.outside_shadows import OutsideShadows
from mia.audits.shadowing import Planner, lacking
from mia.audits.subject import Subject
from mia.data.modalities.text import as_texts
from mia.engine.adversary import ThreatModel
from mia.lab.handles import MemoryModel
from mia.lab.lab import Lab
from mia.report.results import Results
from mia.runtime.scratch import scratch_folder
from mia.runtime.seeds import derive_rng
from mia.settings import describe, settings
from mia.tasks.tokens import Tokens
from mia.training.weights import UNKNOWN_START

if TYPE_CHECKING:
    from mia.training.language.model import LanguageModel

_SAMPLE, _SAMPLE_CHARACTERS = 32, 4000
_WEIGHTS_TAKE = 1.3  # times as long as the answers
_LATE_BASE = f"The true base is missing, as {strength.LATE_BASE}."
_FEWEST_SAMPLED = 1000  # people


@settings
class LanguageAudit(Audit):
    def _results(
        self, subject: Subject, knows_members: bool, outside: OutsideShadows | None = None
    ) -> Results:
        assert isinstance(subject, LanguageSubject)
        clock = budget.Budget(self.time_budget, subject)
        model, rows, noticed = subject.model, subject.filled, strength.shared_people(subject)
        if n_empty := len(subject.records) - len(rows):
            message = f"{n_empty:,} records have no text or no answer, and were left out."
            noticed.append({"kind": "empty_texts", "message": message})
        if model:
            model, seconds = self._tried(model, subject)
            if knows_members and not self.attacks:
                share = max(self.time_budget / seconds, _FEWEST_SAMPLED / sum(subject.sizes))
                rows, sampled = budget.sample(
                    subject, rows, share, 1.5 * seconds, self.time_budget, self.seed
                )
                noticed += sampled
        means = self._means(subject, model)
        noticed += _lacks(means)
        with scratch_folder() as cache:
            lab = Lab(cache)
            pipeline = self._pipeline(lab, subject, rows)
            split, ids = pipeline.split, pipeline.blinded.all_ids
            usual = _usual(means, choice.are_mixed(len(split.member), len(split.nonmember)))
            attacks, is_complete = self._attacks(usual if knows_members else usual[-1:], subject)
            pipeline.check(attacks, means)
            if model:
                target = Spoken.of(model, pipeline.blinded.everyone, beside_base=True)
            else:
                assert subject.saved
                target = Spoken(pipeline.blinded.candidates, subject.saved.take(ids))
            retune = Retune(subject, target, ids) if means.shadows else None
            if knows_members:
                noticed += _not_tuned_on(
                    target.answers.take(np.flatnonzero(subject.is_member[ids]))
                )
                first = pipeline.blinded.candidates.people.first_rows
                if _base_knows(target.answers.take(first), subject.is_member[ids[first]]):
                    noticed.append({"kind": "no_base", "message": _LATE_BASE})
                if not self.attacks and (retune or self.n_shadows):
                    planner = Planner(subject, lab, pipeline, clock, self.n_shadows)
                    shadowing, reason = planner.refits(retune)
                    if count := shadowing.count or self.n_shadows:
                        attacks.append(choice.with_shadows(means, pipeline.plan, max(count, 2)))
                    else:
                        noticed += shadowing.findings or [lacking(reason)]
            threat = ThreatModel(shadow=lambda _: retune or no_shadows(), shadows_match=True)
            handle = MemoryModel(target, target, 0, beside_base=True)
            results = pipeline.run(attacks, handle, threat, None, noticed, self.export_shadows)
            self._conclude(results, subject, attacks, is_complete, pipeline, means)
            if knows_members:
                mark(results, subject, target, ids, lab.remember)
        results.summary["config"]["wording"] = model and describe(model.wording)
        return results

    def _tried(
        self, model: "LanguageModel", subject: LanguageSubject
    ) -> tuple["LanguageModel", float]:
        """Settled and checked on a few records, with the seconds that all would take."""
        texts, cut = as_texts(subject.records.features), model.wording.max_tokens
        sizes = np.array(list(map(len, texts.strings))).clip(max=cut and 4 * cut)
        rows: Ints = derive_rng(self.seed, "trial").permutation(subject.filled)[:_SAMPLE]
        rows = rows[: max(int(np.searchsorted(sizes[rows].cumsum(), _SAMPLE_CHARACTERS)), 4)]
        model = settled(model, sample := subject.records.take(rows))
        start = time.perf_counter()
        check_answers(model, sample)
        seconds = (time.perf_counter() - start) * sizes[subject.filled].sum() / sizes[rows].sum()
        return model, seconds * (1 + _WEIGHTS_TAKE * (self.release == "weights"))

    def _means(self, subject: LanguageSubject, model: "LanguageModel | None") -> Means:
        has_base = (
            model.has_base if model else bool(subject.saved and "base_log_p" in subject.saved)
        )
        reason = None
        if not model:
            reason = "there are only saved answers. Give the model"
        elif not model.changes.are_known:
            reason = UNKNOWN_START
        return Means(
            subject.records.task,
            features=subject.records.has_features,
            live_queries=bool(model),
            shadows=bool(model and subject.retrain),
            base=has_base,
            distributions=bool(model),
            without_file=IS_API if self.release == "api" else None,
            without_gradients=reason,
        )

    def _attacks(self, usual: list[Attack], subject: Subject) -> tuple[list[Attack], bool]:
        if not self.attacks:
            return usual, True
        attacks = self._chosen(subject, self.n_shadows)
        return attacks, all(attack in attacks for attack in usual if attack != Loss())

    def _model_of(self, subject: Subject) -> Any:
        assert isinstance(subject, LanguageSubject)
        return subject.model

    def _weaknesses(self, found: list[Finding]) -> list[Finding]:
        return [finding for finding in found if "shadow" not in finding["kind"]]


def _usual(means: Means, are_mixed: bool) -> list[Attack]:
    """The weakest first."""
    attacks: list[Attack] = [
        Loss(),
        Surrogate(backbone=None, contrast=are_mixed),
        Gradient(contrast=are_mixed),
    ]
    if not means.features:  # the surrogate needs the tokens themselves
        attacks.append(WindowComparison())
    return [attack for attack in attacks if not needs_of(attack).unmet(means)]


def _lacks(means: Means) -> list[Finding]:
    messages = {
        "no_base": not means.base
        and "The model that this one was tuned from is unknown, and an attacker who has it finds "
        f"far more. {GIVE_BASE}.",
        "no_features": not means.features
        and "The tokens themselves were not saved, and an attacker who has them may find much "
        "more. Save them beside their log-probabilities.",
        "saved_tokens": not means.distributions
        and "Only the texts' own tokens have saved probabilities. An attacker who gets those of "
        "other tokens too may find more. Give the model itself.",
    }
    return strength.findings_in(messages) + strength.unread_weights(means.without_gradients) * (
        means.base and not means.without_file
    )


def _base_knows(tokens: Tokens, is_member: Mask) -> bool:
    return "base_log_p" in tokens and are_higher(tokens.mean(tokens["base_log_p"]), is_member)


def _not_tuned_on(members: Tokens) -> list[Finding]:
    if "base_log_p" not in members or members.gain.mean() > 0:
        return []
    message = (
        "The model predicts its own members no better than its base does. Check that these are "
        "the texts that it was tuned on, with the template, the tokenizer and the base of that "
        "tuning, and that model and base are not swapped."
    )
    return [{"kind": "misread", "message": message}]
