"""What an audit lacks of full strength. Giving mia less must never make the gate easier."""

from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from mia.adapters.predictions import REPEATS
from mia.analysis.findings import Finding
from mia.attacks.base import Attack
from mia.attacks.learned import Learned
from mia.audits.subject import Subject
from mia.lab.shadows import ShadowPlan

# By the kind of a finding: how that attacker is weaker. The finding says what to supply.
_WEAKNESSES = {
    "no_labels": "has no labels",
    "no_features": "has no features",
    "classes_only": "sees only the predicted class",
    "no_shadows": "has no shadow models",
    "shadow_mismatch": "has shadows unlike the model",
    "sampled": "has only a sample of the records",
    "clustered": "does not pool a person's rows",
    "shared_people": "asks about rows and not people",
}
_ROWS_COMPARED = 5000
_CHOSEN = {
    "kind": "chosen_attacks",
    "attacker": "runs only the attacks that you chose",
    "remedy": "Leave the choice of attacks to mia, or include `learned`.",
}
CANNOT_REFIT = (
    "the model cannot be refitted here. Give the labels and the model itself: a scikit-learn, "
    "XGBoost, LightGBM or CatBoost classifier, or in Python any model with a `train` function"
)


def lacking_in(subject: Subject) -> list[Finding]:
    """What shows before any attack has run."""
    messages = {
        "no_labels": not subject.has_labels
        and "There are no labels, so each record's predicted class stands in for its label. Give "
        "the labels: an attacker who knows them may find much more.",
        "no_features": not subject.records.has_features
        and "There are no features that the attacks can read, and an attacker who has some may "
        "find much more. Give them, as columns or images; for free text, give the word counts or "
        "embeddings and the model that takes those.",
        "classes_only": _gives_classes_only(subject)
        and "The outputs are predicted classes only. An attacker who has the scores behind them, "
        "or asks about nearby records, may find much more. Give a function or model with "
        "probabilities or logits.",
        "shared_people": subject.n_shared_ids
        and f"{subject.n_shared_ids:,} ids occur among both members and non-members. If they name "
        "people, anyone with a row in training is a member, and these figures understate the "
        "leakage: take non-members who have none. If not, give each record an id of its own.",
        "varying_answers": subject.source
        and subject.source.varies
        and "The model's answers vary from call to call or with the batch, as when dropout or "
        f"batch norm is left in training mode. Each is the mean of {REPEATS}, as an attacker would "
        "take it. If that is a slip, call `eval()` first.",
    }
    return [{"kind": kind, "message": message} for kind, message in messages.items() if message]


def _gives_classes_only(subject: Subject) -> bool:
    """Not so for a model whose own probabilities are 0 and 1, such as a full tree."""
    if subject.source and hasattr(subject.source.model, "predict_proba"):
        return False
    logits = subject.logits[:_ROWS_COMPARED, : subject.n_known_classes]
    answers = np.unique(logits, axis=0)
    is_certain = logits.max() == 0 and ((logits == 0) | (logits == logits.min())).all()
    return bool(is_certain) or 1 < len(answers) == len(np.unique(answers.argmax(axis=1)))


def attacker_of(
    attacks: Sequence[Attack], findings: Sequence[Finding], chosen: bool, plan: ShadowPlan
) -> dict[str, Any]:
    """As results.json holds it."""
    lacks = {
        kind: {"kind": kind, "attacker": _WEAKNESSES[kind], "remedy": finding["message"]}
        for finding in findings
        if (kind := finding["kind"]) in _WEAKNESSES
    }
    counts = [plan.rounded(attack.n_shadows) for attack in attacks if _is_strongest(attack)]
    if chosen and not counts:
        lacks["chosen_attacks"] = _CHOSEN
    # With one group, no shadow can stand in for the target while `learned` trains.
    wanted = 2 * plan.group_size
    return {
        "full_strength": not lacks,
        "lacks": list(lacks.values()),
        "shadows_wanted": wanted if counts and max(counts) < wanted else None,
    }


def _is_strongest(attack: Attack) -> TypeGuard[Learned]:
    return type(attack) is Learned and attack.queries != 1
