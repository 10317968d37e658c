"""The release gate: is the model shown to leak no more than a limit?"""

import math

from mia.analysis import exposure, verdict
from mia.analysis.summary import ExposureFigures, GateResult, Summary
from mia.analysis.words import listed, percent
from mia.errors import InputError
from mia.stats.calibration import records_needed
from mia.stats.sample_size import records_to_decide, tpr_from_auc

_LEAST_GROWTH = 1.5  # of the records that are asked for; fewer would hardly change the interval


def check_limit(max_tpr: float, level: float) -> None:
    if not level < max_tpr < 1:
        raise InputError(
            f"The limit on the TPR must be a fraction above the FPR level {level:g}, which "
            f"guessing reaches, and below 1. It is {max_tpr:g}; for 5%, give 0.05."
        )


def gate(summary: Summary, max_tpr: float, allow_weak: bool = False) -> GateResult:
    """Any audit can show that the limit is exceeded. Only a full-strength one can pass."""
    check_limit(max_tpr, verdict.level_of(summary))
    outcome, *sentences = _Judge(summary, max_tpr, allow_weak).decide()
    attacks = ", ".join(row["name"] for row in summary["attacks"])
    return {
        "outcome": outcome,
        "max_tpr": max_tpr,
        "tpr_upper_bound": _upper_bound(summary) if summary["headline"] else None,
        "message": " ".join([*sentences, f"Attacks run: {attacks}."]),
    }


def _upper_bound(summary: Summary) -> float:
    """With stand-ins, for true shadows, which may find more beyond guessing."""
    headline, attacker = summary["headline"], summary["attacker"]
    assert headline
    high, shortfall = headline["tpr_interval"][1], attacker.get("shortfall", 1) if attacker else 1
    return min(high + (shortfall - 1) * max(high - headline["level"], 0), 1)


class _Judge:
    def __init__(self, summary: Summary, limit: float, allow_weak: bool) -> None:
        self._summary, self._limit, self._allow_weak = summary, limit, allow_weak
        self._level, self._headline = verdict.level_of(summary), summary["headline"]
        self._the_limit = f"the limit of {percent(limit)} at {percent(self._level)} FPR"

    def decide(self) -> list[str]:
        """The outcome, then the sentences that explain it."""
        summary = self._summary
        if doubts := verdict.doubts(summary):
            return ["undecided", doubts[0]]
        if proof := self._excess():
            by_file = verdict.by_release(summary) if summary["by_queries"] else []
            return ["exceeded", *proof, *by_file, *verdict.drift_caveats(summary)]
        for lack in verdict.lacks_of(summary):
            if lack["kind"] == "failed_train":  # no option allows for a fault
                return ["undecided", "This audit cannot pass a model.", lack["remedy"]]
        weaker, unclear = verdict.weaker_attacker(summary), self._unclear()
        if weaker and not self._allow_weak:
            remedies = dict.fromkeys(lack["remedy"] for lack in verdict.lacks_of(summary))
            return [
                "undecided",
                f"This audit cannot pass a model, as it stands for {weaker}.",
                *remedies,
                "To be judged against that attacker, give allow_weak=True or --allow-weak.",
                *unclear,
            ]
        against = [f"As you allowed, this is against {weaker}."] if weaker else []
        if summary["release"] == "api":
            against += verdict.by_release(summary)
        if unclear:
            return ["undecided", *unclear, *against]
        upper = percent(_upper_bound(summary))
        within = f"No attack finds over {upper}, within {self._the_limit}."
        return ["passed", within, *against, *self._unjudged()]

    def _excess(self) -> list[str]:
        if (lower := self._summary["tpr_lower_bound"]) > self._limit:
            return [f"The best attack finds at least {percent(lower)}, above {self._the_limit}."]
        for name, own in exposure.judged(self._summary["exposure"]):
            if own["tpr_lower_bound"] > self._limit:
                return [
                    verdict.group_figure(name, own, self._level),
                    f"That is above {self._the_limit}.",
                ]
        return []

    def _unclear(self) -> list[str]:
        """Why these records cannot pass the model, and which would decide."""
        unit = verdict.unit_of(self._summary)
        if self._headline is None:
            lack = f"There are too few {unit} for an FPR of {percent(self._level)}."
            auc = max(row["auc"] for row in self._summary["attacks"])
            guess = max(tpr_from_auc(auc, self._level), self._summary["tpr_lower_bound"])
            return [lack, self._needed(max(guess, self._level))]
        low, high = self._headline["tpr_interval"]
        if high > self._limit:
            return [
                f"There are too few {unit} to tell: the TPR is between {percent(low)} and "
                f"{percent(high)}, around {self._the_limit}.",
                self._needed(max(self._headline["tpr"], self._level)),
            ]
        if _upper_bound(self._summary) > self._limit:
            return [
                f"With stand-in shadows no attack finds over {percent(high)}, but with true ones "
                f"one might exceed {self._the_limit}.",
                "Give a `train` function or a model that can be refitted, or more non-members.",
            ]
        attacker = self._summary["attacker"]
        wanted = attacker and attacker["shadows_wanted"]
        # So few shadows may find half of the excess over guessing that more would.
        with_more = high + self._headline["tpr"] - self._level
        if wanted and not self._allow_weak and with_more > self._limit:
            return [
                f"There are too few shadows to tell: no attack finds over {percent(high)}, but "
                f"with more shadows one might exceed {self._the_limit}.",
                f"Use {wanted} shadows or more.",
            ]
        for name, own in exposure.judged(self._summary["exposure"]):
            if self._can_judge(own) and own["tpr_likely_above"] > self._limit:
                return [
                    verdict.group_figure(name, own, self._level),
                    f"It probably finds over {percent(own['tpr_likely_above'])}, above "
                    f"{self._the_limit}. About four times as many non-members there would decide.",
                ]
        return []

    def _can_judge(self, figures: ExposureFigures | None) -> bool:
        return figures is not None and figures["most_provable"] > self._limit

    def _unjudged(self) -> list[str]:
        small = (
            group for group in self._summary["exposure"] if not self._can_judge(group["figures"])
        )
        names = list(dict.fromkeys(map(exposure.group_name, small)))
        return [f"Too small to judge on their own: {listed(names)}."] if names else []

    def _needed(self, tpr: float) -> str:
        summary = self._summary
        sizes = summary["people"] or summary["records"]
        needed = records_to_decide(tpr, self._level, self._limit, sizes["member"])
        if needed is None:
            return "The TPR is too close to the limit for more records to be likely to decide."
        least = records_needed(self._level) * summary["folds"]
        others = _round_up(max(needed[1], _LEAST_GROWTH * sizes["nonmember"], least))
        wanted = f"{others:,} non-members instead of {sizes['nonmember']:,}"
        if needed[0] > sizes["member"]:
            wanted += f", and {_round_up(needed[0]):,} members instead of {sizes['member']:,},"
        return f"If the TPR is near {percent(tpr)}, about {wanted} would decide."


def _round_up(count: float) -> int:
    """To two digits."""
    step = 10 ** max(len(str(int(count))) - 2, 0)
    return math.ceil(count / step) * step
