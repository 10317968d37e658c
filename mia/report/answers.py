"""The report's first screen, for a reader who knows no statistics."""

from typing import NamedTuple

from mia.analysis import verdict
from mia.analysis.canaries import is_refuted, refutation
from mia.analysis.summary import Summary
from mia.analysis.words import listed

_HARDEN = (
    "Retrain it so that it memorises less. The command mia harden searches for the most useful "
    "settings that pass."
)


class Answers(NamedTuple):
    decision: str  # a few words
    may_it_ship: str
    how_bad: str
    attacker: str
    next_step: str


def answers_of(summary: Summary) -> Answers:
    return Answers(*_may_it_ship(summary), _how_bad(summary), _attacker(summary), _next(summary))


def _may_it_ship(summary: Summary) -> tuple[str, str]:
    if summary["verdict"]["outcome"] == "untrusted":
        return (
            "Not on this test",
            "Something is wrong with the data or with how the model was asked.",
        )
    if is_refuted(summary):
        return "No", "Its training is less private than it claims."
    if summary["canaries"]:
        return "Not on this test", "This tests the training on planted records, and no real model."
    if not (gate := summary.get("gate")):
        return "No limit was set", "This test measures the leak, and does not judge it."
    limit = f"the limit of {_of_thousand(gate['max_tpr'])} in 1,000"
    if gate["outcome"] == "passed" and (weaker := verdict.weaker_attacker(summary)):
        return "Only against a weaker attacker", f"The leak is within {limit} for {weaker}."
    return {
        "passed": ("Yes, within the limit", f"The leak is shown to be within {limit}."),
        "exceeded": ("No", f"The leak is shown to be above {limit}."),
        "undecided": ("Not yet", f"This test cannot show that the leak is within {limit}."),
    }[gate["outcome"]]


def _how_bad(summary: Summary) -> str:
    own, headline, unit = summary["verdict"], summary["headline"], verdict.unit_of(summary)
    if own["outcome"] == "untrusted":
        return "Unknown. The figures below may be too high or too low."
    grade = f"{own['severity'].capitalize()}. " if own["severity"] else ""
    if not headline:
        return f"{grade}There were too few {unit} to put a figure on it."
    low, high = map(_of_thousand, headline["tpr_interval"])
    guess = _of_thousand(headline["level"])
    found = (
        f"{grade or 'No leak was found. '}Of 1,000 {unit} in the training data, an attacker "
        f"recognises about {_of_thousand(headline['tpr'])} (between {low} and {high}), while "
        f"wrongly pointing at {guess} of 1,000 others. Guessing would find {guess}."
    )
    worst = max(
        (each["figures"]["tpr_lower_bound"] for each in summary["exposure"] if each["figures"]),
        default=0,
    )
    is_uneven = summary["subgroups"] or worst > headline["tpr_interval"][1]
    return found + " Some kinds of record are more exposed than that." * bool(is_uneven)


def _attacker(summary: Summary) -> str:
    attacks = summary["attacks"]
    has_file = any(row["reads_weights"] for row in attacks) or (
        summary["release"] == "weights" and not verdict.lacks_of(summary)
    )
    means = ["has a copy of the model" if has_file else "can only put questions to the model"]
    means.append("holds the records in question")
    if any(row["n_shadows"] for row in attacks):
        means.append("can train similar models")
    sentences = [f"Someone who {listed(means)}."]
    if (own := summary["by_queries"]) and summary["verdict"]["outcome"] == "leaks":
        sentences.append(f"Without a copy, the figure is about {_of_thousand(own['tpr'])}.")
    if weaker := verdict.weaker_attacker(summary):
        sentences.append(f"That is {weaker}. A real one may find more.")
    return " ".join(sentences)


def _next(summary: Summary) -> str:
    if doubts := verdict.doubts(summary):
        return doubts[0]
    if summary["canaries"]:
        found = refutation(summary)
        return found[0]["message"] if found else "Audit the real model on its own records too."
    gate, lacks = summary.get("gate"), verdict.lacks_of(summary)
    if not gate:
        limit = "Decide how much leakage is acceptable, and test again with that limit (max_tpr)."
        return limit + " The command mia harden finds a model within it." * bool(
            summary["verdict"]["severity"]
        )
    if gate["outcome"] == "passed":
        served = " Do not hand out the model's file." * (summary["release"] == "api")
        return f"Keep this report with the model, and test again whenever it is retrained.{served}"
    if gate["outcome"] == "undecided" and lacks:
        return f"Test again at full strength. {lacks[0]['remedy']}"
    fix = "Try a longer search, or another kind of model." if "hardening" in summary else _HARDEN
    if gate["outcome"] == "undecided":
        return f"Test again with more records, or lower the leak. {fix}"
    own = summary["by_queries"]
    if own and own["tpr_interval"][1] <= gate["max_tpr"]:
        return f"{fix} Or keep its file private, and test it as an API."
    return fix


def _of_thousand(rate: float) -> str:
    return f"{rate * 1000:,.0f}" if rate >= 0.0095 else f"{rate * 1000:.2g}"


def how_to_repeat(summary: Summary) -> str:
    config = summary["config"]
    if summary["release"] is None:
        return "Run the experiment again with the settings under config in results.json."
    if planted := summary["canaries"]:
        return (
            f"mia.audit_epsilon(train, records, epsilon={planted['claimed_epsilon']:g}, "
            f"delta={planted['delta']:g}, kind={planted['kind']!r}, "
            f"n_canaries={summary['records']['member'] + summary['records']['nonmember']}, "
            f"release={config['release']!r}, seed={config['seed']})"
        )
    shadows = max(row["n_shadows"] for row in summary["attacks"])
    options = {name: config.get(name) for name in ("fpr", "max_tpr", "release", "seed")}
    options |= {"n_shadows": shadows or None, "allow_weak": config.get("allow_weak") or None}
    if any(lack["kind"] == "chosen_attacks" for lack in verdict.lacks_of(summary)):
        options["attacks"] = [row["name"] for row in summary["attacks"]]
    given = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
    others = "nonmembers_left_for_the_verdict" if "hardening" in summary else "nonmembers"
    return f"mia.audit(model, members, {others}, {given})"
