"""What all attacks show together, corrected for their number."""

import numpy as np
import pandas as pd

from mia.analysis import canaries, exposure
from mia.analysis.canaries import DELTA
from mia.analysis.summary import (
    AttackRow,
    Bounds,
    Epsilon,
    ExposureFigures,
    Headline,
    Lack,
    Run,
    Summary,
    Verdict,
)
from mia.analysis.words import listed, percent, percent_above, severity_of
from mia.arrays import Floats
from mia.runtime.seeds import derive_rng
from mia.stats import best_attack
from mia.stats.calibration import records_needed
from mia.stats.epsilon import epsilon_lower_bound
from mia.stats.people import People
from mia.stats.roles import Roles
from mia.tasks.base import Parts

ALPHA = 0.05
EPSILON_LEVELS = (0.001, 0.01, 0.1, 0.5)  # fixed, so that no threshold is chosen on the results
# Findings that leave the figures meaningless.
DISTRUST = ("misread", "shift", "swapped", "wrong_classes")


_MEANINGS = {
    "slight": "an attacker {}does a little better than guessing",
    "moderate": "an attacker can {}single out some members",
    "high": "an attacker can {}single out many members",
    "severe": "the model {}reveals who was in its training data",
}
_CAVEATS = {
    "no_features": "Without the records' features, leakage cannot be told from drift between "
    "members and non-members.",
    "own_score": "From scores alone, leakage cannot be told from drift between members and "
    "non-members.",
    "clustered": "The rows look clustered, as when people have several, so chance alone may "
    "explain this: name the person.",
}


def concluded(summary: Run, scores: pd.DataFrame, parts: Parts = ()) -> Summary:
    """With `headline`, `exposure`, `epsilon` and `verdict`.

    `parts` are the classes and groups, in the order of the score table's records.
    """
    rows, level = summary["attacks"], level_of(summary)
    # The table holds the same records, in the same order, for one attack after the other.
    table = scores.iloc[: len(scores) // len(rows)]
    people = People.of(table["person"].to_numpy() if "person" in table else None, len(table))
    roles = _roles_in(table).take(people.first_rows)

    def by_attack(column: str) -> dict[str, Floats]:
        values = scores[column].to_numpy().reshape(len(rows), -1)[:, people.first_rows]
        return {row["name"]: own for row, own in zip(rows, values, strict=True)}

    ranks = {
        name: best_attack.without_ties(own, derive_rng(0, "ties"))
        for name, own in by_attack("score").items()
    }
    headline, lower = _headline(rows, ranks, roles, level)
    asking, by_queries = [row for row in rows if not row["reads_weights"]], None
    if 0 < len(asking) < len(rows):
        by_queries, _ = _headline(
            asking, {r["name"]: ranks[r["name"]] for r in asking}, roles, level
        )
    if planted := summary["canaries"]:
        epsilon = canaries.one_run_bound([*ranks.values()], roles, planted["delta"], ALPHA)
    else:
        epsilon = _epsilon(list(by_attack("p_value").values()), roles)
    bounds: Bounds = {
        **summary,
        "headline": headline,
        "by_queries": by_queries,
        "tpr_lower_bound": lower,
        "exposure": exposure.exposures(parts, people, roles, ranks, level, ALPHA / 2),
        "epsilon": epsilon,
    }
    bounds["findings"] = [*summary["findings"], *canaries.refutation(bounds)]
    return {**bounds, "verdict": verdict_of(bounds)}


def level_of(summary: Run) -> float:
    return summary["attacks"][0]["at_fpr"][0]["level"]


def unit_of(summary: Run) -> str:
    return "canaries" if summary.get("canaries") else "people" if summary["people"] else "records"


def doubts(summary: Run) -> list[str]:
    found = (finding for finding in summary["findings"] if finding["kind"] in DISTRUST)
    return [each["message"] for each in sorted(found, key=lambda f: DISTRUST.index(f["kind"]))]


def lacks_of(summary: Run) -> list[Lack]:
    return summary["attacker"]["lacks"] if summary["attacker"] else []


def weaker_attacker(summary: Run) -> str | None:
    """Who an audit stands for, if that is not the strongest attacker that mia has."""
    lacks = [lack["attacker"] for lack in lacks_of(summary)]
    return f"a weaker attacker, who {listed(lacks)}" if lacks else None


def by_release(summary: Bounds) -> list[str]:
    """Which of the two attackers the figures are for."""
    if summary["release"] == "api":
        probed = [each["message"] for each in summary["findings"] if each["kind"] == "probed"]
        return ["That is for an attacker who can only query, as the release is an API.", *probed]
    if not (own := summary["by_queries"]):
        return []
    low, high = (percent_above(end, own["level"]) for end in own["tpr_interval"])
    return [
        "That is for an attacker who has the model's file. One who can only query finds "
        f"{percent(own['tpr'])} ({low} to {high})."
    ]


def drift_caveats(summary: Run) -> list[str]:
    kinds = {finding["kind"] for finding in summary["findings"]}
    return [caveat for kind, caveat in _CAVEATS.items() if kind in kinds]


def group_figure(name: str, own: ExposureFigures, level: float) -> str:
    figure = (
        f"In {name}, the best attack finds {percent(own['tpr'])} of the members "
        f"at {percent(own['level'])} FPR"
    )
    if (lower := own["tpr_lower_bound"]) <= level:
        return f"{figure}."
    return f"{figure}. At {percent(level)} FPR it finds at least {percent_above(lower, level)}."


def verdict_of(summary: Bounds) -> Verdict:
    def verdict(outcome: str, *sentences: str, severity: str | None = None) -> Verdict:
        return {"outcome": outcome, "severity": severity, "message": " ".join(sentences)}

    if found := doubts(summary):
        return verdict("untrusted", "The leakage figures are not to be trusted.", found[0])
    level, headline, lower = level_of(summary), summary["headline"], summary["tpr_lower_bound"]
    tpr, where, figures = lower, "", [_figure(summary)]
    if headline:
        tpr = headline["tpr"]
    for name, own in exposure.judged(summary["exposure"])[:1]:
        if own["tpr_lower_bound"] <= max(tpr * (lower > level), level):
            break
        figures.append(group_figure(name, own, level))
        estimate = max(own["tpr_lower_bound"], own["tpr"] * level / own["level"])
        if lower <= level or severity_of(estimate, level) != severity_of(tpr, level):
            tpr, lower, where = estimate, own["tpr_lower_bound"], f" in {name}"
            figures = [figures[1], f"Over all {unit_of(summary)}:", _uncapitalised(figures[0])]
    figures += by_release(summary)
    if planted := summary["canaries"]:
        figures.append(f"These are {planted['kind']} canaries, and no real records.")
    if weaker := weaker_attacker(summary):
        figures.append(f"These figures are for {weaker}.")
    if lower > level:
        grade, least = severity_of(tpr, level), severity_of(lower, level)
        doubt, hedge = ("", "") if grade == least else (f" (at least {least})", "probably ")
        if headline is None and not where and grade != "severe":
            doubt = " or worse"  # there is only the lower bound
        opening = f"{grade.capitalize()} leakage{doubt}{where}: {_MEANINGS[grade].format(hedge)}."
        return verdict("leaks", opening, *figures, *drift_caveats(summary), severity=grade)
    if planted and summary["epsilon"]["lower_bound"] > 0:
        opening = "Slight leakage or worse: guesses about the canaries do better than chance."
        return verdict("leaks", opening, *figures, severity="slight")
    if headline is None:
        return verdict("too_few_records", *figures)
    return verdict("none_found", "No leakage was found, which does not prove privacy.", *figures)


def _uncapitalised(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _figure(summary: Bounds) -> str:
    level, unit = level_of(summary), unit_of(summary)
    if headline := summary["headline"]:
        low, high = (percent_above(end, level) for end in headline["tpr_interval"])
        return (
            f"The best attack finds {percent(headline['tpr'])} of the members ({low} to {high}) "
            f"while wrongly flagging {percent(level)} of other {unit}; guessing finds "
            f"{percent(level)}."
        )
    lack = (
        f"There are too few {unit} to measure the TPR at a false positive rate of "
        f"{percent(level)}, which needs {records_needed(level) * summary['folds']:,} "
        "non-members to calibrate."
    )
    lower = summary["tpr_lower_bound"]
    return f"{lack} It is at least {percent_above(lower, level)}." if lower > level else lack


def _roles_in(table: pd.DataFrame) -> Roles:
    member, nonmember = ((table["role"] == role).to_numpy() for role in ("member", "nonmember"))
    if "fold" not in table:
        return Roles(member, nonmember, ~member & ~nonmember, np.zeros(len(table), np.int8))
    return Roles(
        member, nonmember, nonmember, table["fold"].to_numpy(), int(table["fold"].max()) + 1
    )


def _headline(
    rows: list[AttackRow], ranks: dict[str, Floats], roles: Roles, level: float
) -> tuple[Headline | None, float]:
    """With the lower end of its interval, which needs fewer records than the rest."""
    p_values = [roles.p_values(own) for own in ranks.values()]
    rankings = [roles.ranking(own) for own in p_values]
    bound = best_attack.lower_bound(rankings, level, ALPHA / 2)
    if not roles.supports(level):
        return None, bound.value
    tpr, _, name = max(
        (float((own[roles.member] <= level).mean()), row["auc"], row["name"])
        for own, row in zip(p_values, rows, strict=True)
    )
    if tpr < bound.value:  # the attacker does better to flag a share of those at a higher level
        name = rows[bound.attack]["name"]
        tpr = rankings[bound.attack].tpr(bound.level) * level / bound.level
    interval = [bound.value, max(best_attack.upper_bound(rankings, level, ALPHA / 2), tpr)]
    return {"attack": name, "level": level, "tpr": tpr, "tpr_interval": interval}, bound.value


def _epsilon(p_values: list[Floats], roles: Roles) -> Epsilon:
    levels = [each for each in EPSILON_LEVELS if roles.supports(each)]
    alpha = ALPHA / (len(levels) * len(p_values))
    bound = max(
        epsilon_lower_bound(
            p[roles.member] <= at, p[roles.nonmember] <= at, alpha=alpha, delta=DELTA
        )
        for p in p_values
        for at in levels
    )
    return {"lower_bound": bound, "delta": DELTA, "confidence": 1 - ALPHA, "levels": levels}
