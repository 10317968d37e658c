"""Where a model gives only labels or coarse answers, an audit asks about nearby records too."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass

from mia.analysis.summary import Finding
from mia.attacks.base import Attack
from mia.attacks.boundary import FEWEST_QUERIES, Boundary
from mia.audits.budget import Budget
from mia.audits.strength import findings_in
from mia.data.noise import Noise
from mia.errors import InputError
from mia.lab.handles import LabModel
from mia.lab.shadows import ShadowPlan

_HIDING = ("classes_only", "coarse")
_TRIAL_RECORDS, _TRIAL_COPIES = 200, 100


def hides_scores(found: Sequence[Finding]) -> bool:
    return any(finding["kind"] in _HIDING for finding in found)


@dataclass(frozen=True)
class Probing:
    target: LabModel
    plan: ShadowPlan
    budget: Budget

    def affordable(self, n_refits: int, is_mixed: bool) -> tuple[list[Attack], list[Finding]]:
        """All the queries and shadows of full strength, or else as many queries as fit the time."""
        try:
            seconds = self._seconds_per_query() * len(self.plan.candidates)
        except InputError as error:
            message = f"The model could not be asked about nearby records. {error}"
            return [], [{"kind": "no_boundary", "message": message}]
        full = Boundary(backbone=None, contrast=is_mixed, n_shadows=min(n_refits, self._n_wanted))
        usual, left = full.queries_for(self.plan.candidates), self.budget.for_shadows
        if (needed := seconds * usual * (1 + full.n_shadows)) <= left:
            few = f"The attack boundary needs {self._n_wanted} true shadows, and had {n_refits}."
            return [full], findings_in({"no_boundary": 0 < n_refits < self._n_wanted and few})
        queries = min(int(max(left, 0) / seconds), usual)
        too_short = self.budget.too_short(f"Asking {usual:,} queries a record", needed)
        fewer = dataclasses.replace(full, n_shadows=0, budget=max(queries, FEWEST_QUERIES))
        return [fewer] * (queries >= FEWEST_QUERIES), [
            {"kind": "no_boundary", "message": f"{too_short}."}
        ]

    def settled(
        self, found: list[Finding], attacks: Sequence[Attack], has_refits: bool, is_api: bool
    ) -> list[Finding]:
        """Coarse answers are no lack where they are all that anyone gets, and were probed in full.

        Whoever has the model's file can read the scores behind them.
        """
        records = self.plan.candidates
        usual = Boundary().queries_for(records)
        counts = [
            each.queries_for(records)
            for each in attacks
            if type(each) is Boundary
            and self.plan.rounded(each.n_shadows) >= self._n_wanted
            and (each.fit_on, each.queries) == ("all", None)
        ]
        is_full = (
            has_refits and max(counts, default=0) >= usual and records.modality.name != "texts"
        )
        if not (is_api and is_full):
            return found
        what = (
            "labels" if any(each["kind"] == "classes_only" for each in found) else "coarse answers"
        )
        message = (
            f"That attacker gets only {what}, for up to {max(counts):,} queries a record. If the "
            "service gives more, audit that instead."
        )
        others = [each for each in found if each["kind"] not in _HIDING]
        return [*others, {"kind": "probed", "message": message}]

    @property
    def _n_wanted(self) -> int:
        return 2 * self.plan.group_size

    def _seconds_per_query(self) -> float:
        records = self.plan.candidates.take(slice(_TRIAL_RECORDS))
        copies = _TRIAL_COPIES if records.modality.has_columns else 1
        noise, start = Noise(records, 0.5, copies, 0), time.perf_counter()
        self.target.votes(records, noise)
        return (time.perf_counter() - start) / (len(records) * copies)
