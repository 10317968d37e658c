"""Findings on members and non-members that differ without the model, or come in clusters."""

from collections.abc import Sequence

from mia.analysis.blind import Difference, Sides
from mia.analysis.findings import FALSE_ALARMS
from mia.analysis.summary import Finding
from mia.analysis.words import listed
from mia.data.split import Split

CLUSTERED = (
    "The rows look clustered, as when people have several rows each. If so, name the person "
    "with person= or --person: counted row by row, the intervals are too narrow, and an attacker "
    "who pools a person's rows finds more. If not, give each row a person of its own."
)
_OVERSAMPLED = (
    "If the members were oversampled or otherwise resampled, pass the original rows as members, "
    "and resample inside `train`. If not, draw both sets from one population."
)
_ROWS = (
    "Give all rows of each person on both sides. If the split was by row, split by person instead."
)
_COLUMNS = (
    "If that is an id, a row number or something that the model produced, leave it out. If the "
    "two sets come from different times or places, or were prepared differently, take non-members "
    "that were held out at random and prepare both alike."
)
_TEXTS = (
    "That happens when the two sets are split by date, topic or source, or were cleaned "
    "differently: take non-members that were held out at random. If documents were cut into "
    "chunks, name each chunk's document with person= or --person."
)
_TEST_SET = (
    "Non-members come from the test set, which may differ from the training set. An attack "
    "can find that difference in a model that leaks nothing, so these figures may overstate "
    "the leakage. Where it can be done, take non-members from the training set."
)


def shift(split: Split, seed: int, has_labels: bool, noticed: Sequence[Finding]) -> list[Finding]:
    """Without labels the classes are the model's own predictions, which leakage shifts too."""
    if split.is_random:
        return []
    sides = Sides(split.member, split.nonmember, seed)
    found = [each for each in sides.differences(has_labels) if each.p_value < FALSE_ALARMS]
    repeats = sides.members_repeat()
    findings: list[Finding] = []
    clustered = any(finding["kind"] == "clustered" for finding in noticed)
    if not (clustered or repeats) and split.member.person is None and sides.look_clustered():
        clustered, findings = True, [{"kind": "clustered", "message": CLUSTERED}]
    if found:
        # Other shares of the classes move the features too, but seldom the other way round.
        difference = min(found, key=lambda each: (each.kind != "rows", each.p_value))
        resampled = repeats or any(each.kind in ("classes", "labels") for each in found)
        remedy = _ROWS if difference.kind == "rows" else _OVERSAMPLED if resampled else _COLUMNS
        remedy = _TEXTS if difference.kind == "words" and not resampled else remedy
        message = (
            f"Members and non-members can be told apart without the model, by "
            f"{_where(difference, repeats)}. An attack may find that difference instead of "
            f"leakage, or be hindered by it. {CLUSTERED if clustered else remedy}"
        )
        findings.append({"kind": "shift", "message": message, "p_value": difference.p_value})
    elif split.may_be_shifted:
        findings.append({"kind": "shift", "message": _TEST_SET})
    return findings


def _where(difference: Difference, members_repeat: bool) -> str:
    if difference.kind == "classes":
        return "the shares of the classes"
    if difference.kind == "labels":
        return "their labels"
    if difference.kind == "rows":
        return "the number of rows that each person has"
    if members_repeat:
        return "rows that repeat among the members"
    if difference.kind == "words":
        return "their words"
    if not difference.columns:
        return "their colours and layout"
    return f"the column{'s' * (len(difference.columns) > 1)} {listed(difference.columns)}"
