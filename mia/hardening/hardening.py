"""Search, then let the gate judge the finalists on non-members that the search never used."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from mia.analysis.summary import HardeningRecord, TrialPoint
from mia.analysis.words import percent
from mia.data.records import digest
from mia.errors import InputError
from mia.hardening.bench import FOR_THE_SEARCH, Bench
from mia.hardening.hardened import Hardened
from mia.hardening.journal import JOURNAL_FILE, Journal, Trial
from mia.hardening.search import Search
from mia.report.results import Results
from mia.runtime import progress
from mia.settings import Count, Positive, describe, settings
from mia.stats.separation import provable, tpr_at

# Two for the gate's bound, and the rest so that a model at the aim mostly passes.
_ERRORS, _LEAST_AIM = 2.9, 0.05
_FOR_THE_SEARCH = 0.5  # of the time


@settings
class Hardening:
    time_budget: Positive = 300.0
    n_trials: Count = 30

    def run(self, bench: Bench, folder: Path | None, kind: type[Search] = Search) -> Hardened:
        """The gate's bound errs with a chance of 2.5%, so two finalists keep within its 5%.

        Both are chosen before either meets the final non-members.
        """
        options, file = bench.options, folder and folder / JOURNAL_FILE
        aim, before = _aim(bench), bench.final_utility(None)
        key = digest(bench.key, before, bench.recipes.space, describe(options))
        search = kind(
            bench,
            aim,
            Journal.opened(file, key),
            file,
            _FOR_THE_SEARCH * self.time_budget,
            self.n_trials,
        )
        search.run()
        judged: list[tuple[Trial, Any, Results]] = []
        for trial in search.finalists():
            with progress.task("Auditing a finalist"):
                model = bench.fit(own := search.settings_of(trial))
                judged.append((trial, model, results := bench.audit(model, own, is_final=True)))
            if results.summary["gate"]["outcome"] == "passed":
                break
        trial, model, results = min(judged, key=lambda each: _distance(each[2]))
        outcomes = {id(each): own.summary["gate"]["outcome"] for each, _, own in judged}
        tprs = [
            None if each.failure else tpr_at(options.fpr[0], search.estimate(each))
            for each in search.journal.trials
        ]
        trials = pd.DataFrame(
            {
                "trial": number,
                "utility": each.utility,
                "tpr": tprs[number],
                "gate": outcomes.get(id(each)),
                "failure": each.failure,
            }
            | {f"settings.{name}": value for name, value in search.settings_of(each).items()}
            for number, each in enumerate(search.journal.trials)
        )
        code = bench.recipes.code(own := search.settings_of(trial))
        points: list[TrialPoint] = [
            {"utility": each.utility, "tpr": tpr, "chosen": each is trial}
            for each, tpr in zip(search.journal.trials, tprs, strict=True)
            if each.utility is not None and tpr is not None
        ]
        after = bench.final_utility(model)
        results.summary["hardening"] = _record(results, bench.metric, before, after, code, points)
        return Hardened(model, results, trials, own)


def _aim(bench: Bench) -> float:
    limit, level, (members, others) = bench.options.max_tpr, bench.options.fpr[0], bench.sizes
    assert limit
    if (
        aim := provable(limit, level, members, max(others, 1), _ERRORS)
    ) >= _LEAST_AIM and others * level >= 2:
        return aim
    enough = (n for n in (round(2 / level * 1.25**step) for step in range(40)))
    needed = next(
        (n for n in enough if provable(limit, level, members, n, _ERRORS) > 4 * _LEAST_AIM), None
    )
    remedy = (
        f"Give about {math.ceil(needed / (1 - FOR_THE_SEARCH) / 100) * 100:,} non-members"
        if needed
        else "Give more members"
    )
    raise InputError(
        f"With {members:,} members, and {others:,} non-members left for the verdict, hardly any "
        f"model could be shown to be within {percent(limit)} at {percent(level)} FPR. {remedy}, or "
        "raise the limit."
    )


def _distance(results: Results) -> tuple[bool, float]:
    gate = results.summary["gate"]
    return gate["outcome"] != "passed", gate["tpr_upper_bound"] or 1.0


def _record(
    results: Results, metric: str, before: float, after: float, code: str, points: list[TrialPoint]
) -> HardeningRecord:
    change = f"{metric} is {after:.4g}, against {before:.4g} before"
    message = f"A model passed, out of {len(points)} tried. Its {change}."
    if results.summary["gate"]["outcome"] != "passed":
        message = f"No model passed, out of {len(points)} tried. The nearest's {change}."
    return {
        "message": message,
        "metric": metric,
        "utility_before": before,
        "utility": after,
        "code": code,
        "trials": points,
    }
