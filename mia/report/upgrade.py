"""Bring the results of any earlier release to today's keys. No stored value changes."""

from typing import Any, cast

import pandas as pd

from mia.analysis.summary import Run, Summary
from mia.analysis.verdict import concluded

_RUN = {
    "data": None, "sweep": None, "task": "classification", "people": None, "folds": 1,
    "defense": None, "attacker": None, "release": None, "subject": None, "subgroups": None,
    "canaries": None,
}  # fmt: skip
_ATTACK = {
    "shadow_size": None,
    "rethresholded_accuracy": None,
    "new_queries": None,
    "reads_weights": False,
    "denoise": None,
}


def upgraded_run(stored: dict[str, Any]) -> Run:
    """The part that needs no scores."""
    run = _RUN | stored | {"target": _utility(stored["target"])}
    run["attacks"] = [_ATTACK | {"classes": []} | attack for attack in stored["attacks"]]
    if defense := stored.get("defense"):
        run["defense"] = defense | {"undefended": _utility(defense["undefended"])}
    return cast(Run, run)


def upgrade(stored: dict[str, Any], scores: pd.DataFrame) -> Summary:
    """Files from before verdicts get one, from their scores."""
    run = upgraded_run(stored)
    if "verdict" not in stored:
        return concluded(run, scores)
    lower = stored["headline"]["tpr_interval"][0] if stored["headline"] else 0.0
    verdict = {"severity": None} | stored["verdict"]
    return cast(
        Summary,
        {"tpr_lower_bound": lower, "exposure": [], "by_queries": None, **run, "verdict": verdict},
    )


def _utility(stored: dict[str, Any]) -> dict[str, Any]:
    scores = {"train_score": stored["train_accuracy"], "test_score": stored["test_accuracy"]}
    return {"metric": "accuracy"} | scores | stored
