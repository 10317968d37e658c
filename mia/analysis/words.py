"""Figures as a reader sees them."""

import math
from collections.abc import Sequence

from scipy import special

# Each grade of leakage ends at this TPR, for an FPR of 1%.
SEVERITY = {"slight": 0.03, "moderate": 0.1, "high": 0.25, "severe": 1.0}

_MAX_LISTED = 5
_LEAST_EPSILON = 0.1  # a smaller bound says nothing that the verdict does not


def percent(rate: float) -> str:
    is_round = round(rate, 4) == rate  # such as a level of 1.25%, which must not read as 1.2%
    return f"{rate * 100:.{3 if rate >= 0.1 or is_round else 2}g}%"


def percent_above(rate: float, level: float) -> str:
    """With one digit more, where it would read as the level that it is not."""
    return f"{rate * 100:.3g}%" if percent(rate) == percent(level) else percent(rate)


def listed(items: Sequence[str]) -> str:
    if len(items) > _MAX_LISTED + 1:
        items = [*items[:_MAX_LISTED], f"{len(items) - _MAX_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def severity_scale(level: float) -> dict[str, float]:
    """At another FPR, the TPRs that equally distant normal scores would give."""
    shift = special.ndtri(level) - special.ndtri(0.01)
    return {
        grade: round(float(special.ndtr(special.ndtri(end) + shift)), 6)
        for grade, end in SEVERITY.items()
    }


def severity_of(tpr: float, level: float) -> str:
    return next((grade for grade, end in severity_scale(level).items() if tpr < end), "severe")


def scale_in_words(level: float) -> str:
    *ends, (last, _) = severity_scale(level).items()
    grades = ", ".join(f"{grade} under {percent(float(f'{end:.2g}'))}" for grade, end in ends)
    return f"Leakage is {grades}, and {last} above."


def epsilon_in_words(bound: float) -> str:
    """Rounded down, as it is a lower bound."""
    return f"{math.floor(bound * 100) / 100:.2f}"


def epsilon_worth_stating(bound: float) -> str | None:
    return epsilon_in_words(bound) if bound >= _LEAST_EPSILON else None
