"""What an audit lacks of full strength. Giving mia less must never make the gate easier."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mia.adapters.base import adapter_of
from mia.adapters.predictions import REPEATS
from mia.analysis.summary import Finding, Lack, Strength
from mia.attacks.base import Attack, needs_of
from mia.attacks.combined import Combined
from mia.attacks.learned import Learned
from mia.attacks.needs import OR_API
from mia.audits.subject import Subject
from mia.lab.shadows import ShadowPlan
from mia.tasks.scores import Scores

# By the kind of a finding: how that attacker is weaker. The finding says what to supply.
_WEAKNESSES = {
    "no_labels": "has no labels",
    "no_features": "has no features",
    "classes_only": "sees only the predicted class",
    "coarse": "sees only coarse outputs",
    "no_boundary": "asks too little about nearby records",
    "own_score": "has only your score",
    "no_base": "does not have the base model",
    "no_weights": "does not read the weights",
    "saved_tokens": "sees only the probabilities of a text's own tokens",
    "no_shadows": "has no shadow models",
    "shadow_mismatch": "has shadows unlike the model",
    "unlike_stand_ins": "has stand-in shadows unlike the model",
    "failed_train": "has no shadow models",
    "outside_shadows": "has shadows that were made elsewhere",
    "sampled": "has only a sample of the records",
    "clustered": "does not pool a person's rows",
    "shared_people": "asks about rows and not people",
}
# Times the excess over guessing. It covers the shortfalls in docs/benchmarks-gate.md.
STAND_IN_SHORTFALL = 1.5
_ROWS_COMPARED = 5000
_OWN_SCORE = (
    "Only your own score was tested, and another may find much more. For a classifier or a "
    "regression model, mia.audit runs the strongest attacks."
)
_OR_SERVED = (
    ' If users get no more than this, give a function that answers so, release="api" and `train`, '
    "so that the attack boundary runs in full."
)
LATE_BASE = (
    "the base fits the members better than other records, and so hides what was learnt of them. "
    "Give the weights from before any training on them, and no later checkpoint"
)
CANNOT_REFIT = (
    "the model cannot be refitted here. Give the labels and the model itself: a scikit-learn, "
    "XGBoost, LightGBM or CatBoost estimator, or in Python any model with a `train` function"
)


def lacking_in(subject: Subject) -> list[Finding]:
    """What shows before any attack has run."""
    if isinstance(subject.records.task, Scores):
        return [{"kind": "own_score", "message": _OWN_SCORE}, *shared_people(subject)]
    is_own = subject.source and adapter_of(subject.source.model).answers_in_full(
        subject.records.task
    )
    classes_only = not is_own and _gives_classes_only(subject)
    or_served = _OR_SERVED * subject.records.task.has_classes
    messages = {
        "no_labels": not subject.has_labels
        and "There are no labels, so each record's predicted class stands in for its label. Give "
        "the labels: an attacker who knows them may find much more.",
        "no_features": not subject.records.has_features
        and "There are no features that the attacks can read, and an attacker who has some may "
        "find much more. Give them, as columns, images or text.",
        "classes_only": classes_only
        and "The outputs are predicted classes only. An attacker who has the scores behind them "
        f"may find much more. Give a function or model with probabilities or logits.{or_served}",
        "coarse": subject.is_coarse
        and not (is_own or classes_only)
        and "The outputs look rounded or cut short, which hides the small differences by which "
        f"members stand out. Give the model itself, or its outputs as it computes them.{or_served}",
        "varying_answers": subject.source
        and subject.source.varies
        and "The model's answers vary from call to call or with the batch, as when dropout or "
        f"batch norm is left in training mode. Each is the mean of {REPEATS}, as an attacker would "
        "take it. If that is a slip, call `eval()` first.",
    }
    return findings_in(messages) + shared_people(subject)


def findings_in(messages: Mapping[str, Any]) -> list[Finding]:
    """By their kinds. A false value stands for none."""
    return [{"kind": kind, "message": text} for kind, text in messages.items() if text]


def shared_people(subject: Subject) -> list[Finding]:
    message = (
        f"{subject.n_shared_ids:,} ids occur among both members and non-members. If they name "
        "people, anyone with a row in training is a member, and these figures understate the "
        "leakage: take non-members who have none. If not, give each record an id of its own."
    )
    return [{"kind": "shared_people", "message": message}] if subject.n_shared_ids else []


def unread_weights(reason: str | None) -> list[Finding]:
    message = f"The model's file was not read in full, as {reason}. {OR_API}."
    return [{"kind": "no_weights", "message": message}] if reason else []


def _gives_classes_only(subject: Subject) -> bool:
    if not subject.records.task.has_classes:
        few = len(np.unique(subject.outputs[:_ROWS_COMPARED])) <= 2
        return few and subject.records.task.has_probabilities
    logits = subject.outputs[:_ROWS_COMPARED, : subject.n_known_classes]
    answers = np.unique(logits, axis=0)
    is_certain = logits.max() == 0 and ((logits == 0) | (logits == logits.min())).all()
    return bool(is_certain) or 1 < len(answers) == len(np.unique(answers.argmax(axis=1)))


def attacker_of(
    attacks: Sequence[Attack], findings: Sequence[Finding], is_complete: bool, plan: ShadowPlan
) -> Strength:
    """`is_complete`: all the attacks ran that mia would have chosen."""
    lacks: dict[str, Lack] = {
        kind: {"kind": kind, "attacker": _WEAKNESSES[kind], "remedy": finding["message"]}
        for finding in findings
        if (kind := finding["kind"]) in _WEAKNESSES
    }
    counts = [plan.rounded(needs_of(attack).shadows) for attack in attacks if is_strongest(attack)]
    needed = "`learned` and give a limit"
    if plan.candidates.task.has_tokens:
        counts, needed = [], "`surrogate` and, unless the release is an API, `gradient`"
    if not is_complete:
        lacks["chosen_attacks"] = {
            "kind": "chosen_attacks",
            "attacker": "runs only the attacks that you chose",
            "remedy": f"Leave the choice of attacks to mia, or include {needed}.",
        }
    # With one group, no shadow can stand in for the target while `learned` trains.
    wanted = 2 * plan.group_size
    stands_in = any(finding["kind"] == "stand_ins" for finding in findings)
    return {
        "shortfall": STAND_IN_SHORTFALL if stands_in else 1.0,
        "full_strength": not lacks,
        "lacks": list(lacks.values()),
        "shadows_wanted": wanted if counts and max(counts) < wanted else None,
    }


def is_strongest(attack: Attack) -> bool:
    is_own = type(attack) is Learned or (type(attack) is Combined and attack.n_shadows > 0)
    return is_own and attack.queries != 1  # type: ignore[attr-defined]
