"""Compare an attack's scores with the roles that it never saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Floats, Mask
from mia.attacks.base import DecidedScores, Outcome, ThresholdedScores, scores_of
from mia.attacks.signals import is_correct
from mia.data.blinding import Blinded
from mia.data.images import ImageFiles
from mia.data.records import Records
from mia.data.split import CANDIDATE_ROLES
from mia.lab.handles import LabModel, signal_of
from mia.models.batches import in_batches
from mia.stats import calibration, operating_points
from mia.stats.pinball import pinball_loss
from mia.stats.roc import Roc, accuracy_at, balanced_accuracy

_ROUNDING = 1e-5  # of a float32 model's probabilities, between batches


def figures(blinded: Blinded, outcome: Outcome, levels: Sequence[float]) -> dict[str, Any]:
    members, nonmembers, calibrating = blinded.by_role(scores_of(outcome))
    roc = Roc.of(members, nonmembers)
    at_fpr: list[dict[str, Any]] = [
        {
            "level": level,
            "pinball_loss": None,
            "calibrated": operating_points.calibrated_point(
                members, nonmembers, calibrating, level
            ),
            "roc": operating_points.roc_point(roc, len(nonmembers), level),
            "native": None,
        }
        for level in levels
    ]
    if isinstance(outcome, ThresholdedScores):
        held_out, candidates = outcome.held_out, outcome.candidates
        losses = pinball_loss(held_out.thresholds, held_out.signal, np.array(levels))
        flagged: Mask = candidates.signal[:, None] >= candidates.thresholds
        for at, flags, loss in zip(at_fpr, flagged.T, losses.mean(axis=0), strict=True):
            true, false, _ = blinded.by_role(flags)
            if point := operating_points.native_point(true, false, at["level"]):
                at.update(native=point, pinball_loss=float(loss))
    accuracy = rethresholded = balanced_accuracy(members, nonmembers, calibrating)
    if isinstance(outcome, DecidedScores):
        accuracy = accuracy_at(0, members, nonmembers)
    return {
        "auc": roc.auc,
        "accuracy": accuracy,
        "rethresholded_accuracy": rethresholded,
        "at_fpr": at_fpr,
    }


def score_table(blinded: Blinded, name: str, scores: Floats) -> pd.DataFrame:
    calibrates = blinded.roles == CANDIDATE_ROLES.index("calibration")
    p_values = calibration.p_values(scores, scores[calibrates])
    p_values[calibrates] = calibration.leave_one_out_p_values(scores[calibrates])
    table = pd.DataFrame(
        {
            "record": blinded.record_ids,
            "role": pd.array(CANDIDATE_ROLES, dtype="str").take(blinded.roles),
            "attack": name,
            "score": scores,
            "p_value": p_values,
        }
    )
    if isinstance(images := blinded.candidates.features, ImageFiles):
        table["file"] = [file.decode(errors="backslashreplace") for file in images.names]
    return table.sort_values("record")


def accuracies(blinded: Blinded, model: LabModel) -> dict[str, float]:
    correct = signal_of(model, blinded.candidates, is_correct)
    on_members, on_nonmembers, _ = blinded.by_role(correct)
    return {
        "train_accuracy": float(on_members.mean()),
        "test_accuracy": float(on_nonmembers.mean()),
    }


def utility(blinded: Blinded, defended: LabModel, undefended: LabModel) -> dict[str, Any]:
    """What the defense costs, over all candidates."""

    def compare(batch: Records) -> Floats:
        before, after = undefended.probabilities(batch), defended.probabilities(batch)
        changed = before.argmax(axis=1) != after.argmax(axis=1)
        distance = np.abs(after - before).sum(axis=1)
        return np.column_stack([distance, distance > _ROUNDING, changed])

    distortion, answers, labels = in_batches(compare, blinded.candidates).mean(axis=0).tolist()
    return {
        "undefended": accuracies(blinded, undefended),
        "l1_distortion": distortion,
        "answers_changed": answers,
        "labels_changed": labels,
    }
