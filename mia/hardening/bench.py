"""Where candidates are fitted and judged. The search never meets the final non-members."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mia.adapters.base import adapter_of
from mia.adapters.scikit_learn.refitting import Cloning
from mia.arrays import Floats, Ints, Mask
from mia.audits.audit import Audit
from mia.audits.release import ModelFile
from mia.audits.subject import Subject
from mia.data.records import digest
from mia.errors import InputError
from mia.hardening.recipes import OwnRecipes, Recipes, Settings
from mia.hardening.utility import Utility
from mia.lab.shadows import MatchedPlan
from mia.report.results import Results
from mia.runtime.seeds import derive_rng
from mia.stats.best_attack import without_ties
from mia.stats.people import People
from mia.stats.separation import separation

FOR_THE_SEARCH = 0.35  # of the non-members
_FEWEST_SHADOWS, _LEFT_OUT = 4, 3
# The gate judges each class too, but with so few records it lets one leak a little more.
_FEWEST_IN_CLASS, _LEEWAY_OF_CLASS = 300, 0.3
_NO_LIMIT = 1e9  # seconds; a sampled audit could not pass


class Tried(NamedTuple):
    utility: float
    separation: float  # by a cheap attack


class Bench(ABC):
    recipes: Recipes
    options: Audit
    metric: str
    sizes: tuple[int, int]  # of the members and of the final non-members, in people
    key: str  # of all that a trial depends on, but for the recipes
    is_cheap_attack_full = False

    @abstractmethod
    def fit(self, settings: Settings) -> Any: ...

    @abstractmethod
    def tried(self, settings: Settings) -> Tried: ...

    @abstractmethod
    def audit(self, model: Any, settings: Settings, is_final: bool) -> Results: ...

    @abstractmethod
    def final_utility(self, model: Any | None) -> float:
        """None stands for the model that was given."""

    def separation_in(self, results: Results) -> float:
        """Of its best attack."""
        table, level = results.scores, self.options.fpr[0]
        table = table.drop_duplicates(["attack", "person"]) if "person" in table else table
        return max(
            separation_of(-own["p_value"].to_numpy(), (own["role"] == "member").to_numpy(), level)
            for _, own in table.groupby("attack")
        )


def separation_of(scores: Floats, is_member: Mask, level: float) -> float:
    ranks = without_ties(scores, derive_rng(0, "ties"))
    return separation(ranks[is_member], ranks[~is_member], level)


def dealt(people: People, seed: int) -> tuple[Ints, Ints]:
    """The rows for the search, and those for the verdict."""
    order = derive_rng(seed, "hardening").permutation(len(people))
    first, second = np.split(order, [round(FOR_THE_SEARCH * len(order))])
    return np.sort(people.rows_of(first)), np.sort(people.rows_of(second))


@dataclass(eq=False)
class RecordsBench(Bench):
    subject: Subject
    recipes: Recipes
    options: Audit
    utility: Utility

    def __post_init__(self) -> None:
        subject = self.subject
        members, others = (np.flatnonzero(subject.is_member == side) for side in (True, False))
        parts = dealt(subject.records.take(others).people, self.options.seed)
        self._searching, self._final = (subject.take(np.r_[members, others[own]]) for own in parts)
        self._members, self.sizes, self.metric = members, self._final.sizes, self.utility.name
        self.key = digest(subject.records.fingerprint, subject.is_member, self.metric)

    def fit(self, settings: Settings) -> Any:
        return self._fit(settings, self._members, self.options.seed)

    def tried(self, settings: Settings) -> Tried:
        """A second fit leaves out some members, and is the reference for them and the others."""
        own = self._with(self._searching, model := self.fit(settings), settings)
        people = own.records.people
        is_left_out = ~own.is_member | self._lots[people.of_row]
        kept = self._members[~is_left_out[own.is_member]]
        other = self._with(own, self._fit(settings, kept, self.options.seed + 1), settings)
        gains = special.log_expit(own.signals) - special.log_expit(other.signals)
        found = [self._separation(own, gains, is_left_out)]
        if self.options.release == "weights" and (traces := self._traces(own)) is not None:
            found.append(
                max(self._separation(own, each, np.ones_like(is_left_out)) for each in traces.T)
            )
        return Tried(self.utility(model, own), float(np.linalg.norm(np.clip(found, 0, None))))

    def audit(self, model: Any, settings: Settings, is_final: bool) -> Results:
        subject = self._with(self._final if is_final else self._searching, model, settings)
        records = subject.records
        group = MatchedPlan(records, records.take(slice(0)), len(self._members), 0).group_size
        count = max(2 * group, 2 * _FEWEST_SHADOWS) if is_final else max(group, _FEWEST_SHADOWS)
        options = dataclasses.replace(self.options, n_shadows=count, time_budget=_NO_LIMIT)
        return options.run(subject)

    def final_utility(self, model: Any | None) -> float:
        assert self.subject.source
        if model is None:
            return self.utility(self.subject.source.model, self._final)
        return self.utility(model, self._with(self._final, model, {}))

    @cached_property
    def _lots(self) -> Mask:
        """The people whom a trial's second fit leaves out."""
        count = len(self._searching.records.people)
        return derive_rng(self.options.seed, "left out").permutation(count) % _LEFT_OUT == 0

    def _fit(self, settings: Settings, rows: Ints, seed: int) -> Any:
        source, records = self.subject.source, self.subject.records
        assert source
        assert source.labels
        lacking = records.task.lacking(records.labels[self._members], records.labels[rows])
        inputs = source.inputs.batch(np.r_[rows, np.resize(rows, len(lacking))])
        labels = source.labels.batch(np.r_[rows, self._members[lacking]])
        return self.recipes.fit(settings, (inputs, labels), seed)

    def _with(self, subject: Subject, model: Any, settings: Settings) -> Subject:
        source = subject.source
        assert source

        def train(inputs: Any, labels: Any, seed: int) -> Any:
            return source.wrap(self.recipes.fit(settings, (inputs, labels), seed))

        if isinstance(self.recipes, OwnRecipes):
            return subject.with_model(source.wrap(model), train)
        is_plain = self.recipes.method(settings) == "plain"
        return subject.with_model(model, Cloning(model) if is_plain else _Method(train))

    def _traces(self, subject: Subject) -> Floats | None:
        assert subject.source
        if not adapter_of(subject.source.model).traces_kept():
            return None
        return ModelFile(subject, subject.records.ids, is_api=False).traces(subject.records)

    def _separation(self, subject: Subject, scores: Floats, counts: Mask) -> float:
        records, level = subject.records, self.options.fpr[0]
        first = records.people.first_rows
        scores = records.people.pooled(scores, float(np.median(scores)))
        is_member, counts = subject.is_member[first], counts[first]
        found = [separation_of(scores[counts], is_member[counts], level)]
        for stratum in np.unique(strata := records.task.strata(records.labels)[first]):
            own = counts & (strata == stratum)
            if min(is_member[own].sum(), (~is_member[own]).sum()) >= _FEWEST_IN_CLASS:
                found.append(separation_of(scores[own], is_member[own], level) - _LEEWAY_OF_CLASS)
        return max(found)


class _Method(Cloning):
    """An estimator that is fitted in a way of its own."""

    can_share_cores = False

    def __init__(self, train: Callable[[Any, Any, int], Any]) -> None:
        self._train = train

    def __call__(self, inputs: Any, labels: Any, seed: int) -> Any:
        return self._train(inputs, labels, seed)


def check_hardenable(subject: Subject) -> None:
    if not (subject.source and subject.source.labels):
        raise InputError("Hardening trains the model again. Give the model itself, and the labels.")
    subject.check_labels(of_members=True)
