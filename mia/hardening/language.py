"""The bench for a language model, whose audit needs no shadows and so serves every trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mia.arrays import Ints
from mia.audits.audit import Audit
from mia.audits.given import OnText
from mia.audits.language.given import as_given, language_subject, table_of
from mia.audits.naming import Naming
from mia.data.records import digest
from mia.hardening.bench import Bench, Tried, dealt
from mia.hardening.recipes import Recipes, Settings
from mia.report.results import Results


@dataclass(eq=False)
class LanguageBench(Bench):
    model: Any
    sides: dict[str, Any]
    on_text: OnText
    naming: Naming
    recipes: Recipes
    options: Audit

    metric = "mean log-likelihood"
    is_cheap_attack_full = True

    def __post_init__(self) -> None:
        subject = language_subject(self.model, self.sides, self.on_text, self.naming)
        others = subject.records.take(np.flatnonzero(~subject.is_member))
        self._parts = dealt(others.people, self.options.seed)
        self.sizes = subject.sizes[0], len(others.take(self._parts[1]).people)
        self.key = digest(subject.records.fingerprint, subject.is_member)

    def fit(self, settings: Settings) -> Any:
        members = self.sides["members"]
        given = as_given(table_of(members, "members"), members)
        return self.recipes.fit(settings, (given,), self.options.seed)

    def tried(self, settings: Settings) -> Tried:
        results = self.audit(self.fit(settings), settings, is_final=False)
        return Tried(_utility_in(results), self.separation_in(results))

    def audit(self, model: Any, settings: Settings, is_final: bool) -> Results:
        return self._run(self.options, model, self._parts[is_final])

    def final_utility(self, model: Any | None) -> float:
        plain = type(self.options)(attacks=("loss",))
        return _utility_in(self._run(plain, self.model if model is None else model, self._parts[1]))

    def _run(self, options: Audit, model: Any, rows: Ints) -> Results:
        others = self.sides["nonmembers"]
        sides = self.sides | {"nonmembers": table_of(others, "nonmembers").iloc[rows]}
        return options.run(
            language_subject(model, sides, self.on_text, self.naming.of_others(rows))
        )


def _utility_in(results: Results) -> float:
    loss = results.summary["target"]["test_score"]
    assert loss is not None
    return -loss
