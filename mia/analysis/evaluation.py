"""Compare an attack's scores with the roles that it never saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.analysis.exposure import MIN_NAMED, too_small
from mia.analysis.summary import (
    AttackFigures,
    ClassRow,
    DefenseCost,
    GroupLevel,
    GroupRow,
    LevelFigures,
    Utility,
)
from mia.arrays import Floats, Mask
from mia.attacks.base import DecidedScores, Outcome, ThresholdedScores, scores_of
from mia.data.batches import in_batches
from mia.data.blinding import Blinded
from mia.data.records import Records
from mia.data.split import CANDIDATE_ROLES
from mia.data.text import STRING
from mia.lab.handles import LabModel, signal_of
from mia.stats import operating_points
from mia.stats.groups import conditional_p_values
from mia.stats.pinball import pinball_loss
from mia.stats.roc import Roc, accuracy_at, best_threshold
from mia.stats.roles import Roles

_ROUNDING = 1e-5  # of a float32 model's probabilities, between batches


def by_person(blinded: Blinded, outcome: Outcome) -> Outcome:
    """An attack's own thresholds are for single rows, and do not hold for pooled scores."""
    people, scores, folds = blinded.candidates.people, scores_of(outcome), blinded.row_key.folds
    if len(people) == len(scores):
        return outcome
    if isinstance(outcome, DecidedScores):
        return DecidedScores(people.pooled(scores, 0))
    centres = [np.median(scores[folds == fold]) for fold in range(blinded.key.n_folds)]
    return people.pooled(scores, np.array(centres)[folds])


def figures(
    blinded: Blinded, outcome: Outcome, p_values: Floats, levels: Sequence[float]
) -> AttackFigures:
    """From one score and p-value a person."""
    scores = scores_of(outcome)
    members, nonmembers = scores[blinded.key.member], scores[blinded.key.nonmember]
    roc = Roc.of(members, nonmembers)
    at_fpr: list[LevelFigures] = [
        {
            "level": level,
            "pinball_loss": None,
            "calibrated": operating_points.calibrated_point(p_values, blinded.key, level),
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
                at["native"], at["pinball_loss"] = point, float(loss)
    accuracy = rethresholded = _rethresholded_accuracy(scores, blinded.key)
    if isinstance(outcome, DecidedScores):
        accuracy = accuracy_at(0, members, nonmembers)
    return {
        "auc": roc.auc,
        "accuracy": accuracy,
        "rethresholded_accuracy": rethresholded,
        "at_fpr": at_fpr,
        "classes": _by_class(blinded, p_values, levels[0]),
    }


def _rethresholded_accuracy(scores: Floats, roles: Roles) -> float:
    """In cross-fitting a fold takes its threshold from the others, as its own would flatter it."""
    margins = scores.copy()
    for fold in range(roles.n_folds):
        rows = (roles.folds != fold) | (roles.n_folds == 1)
        margins[roles.folds == fold] -= best_threshold(
            scores[rows], scores[rows & roles.calibrates]
        )
    return accuracy_at(0, margins[roles.member], margins[roles.nonmember])


def _by_class(blinded: Blinded, p_values: Floats, level: float) -> list[ClassRow]:
    if not (blinded.key.supports(level) and blinded.candidates.task.has_classes):
        return []
    names, people = blinded.candidates.classes, blinded.candidates.people
    person, labels = people.of_row, blinded.candidates.labels
    if len(people) < len(labels):  # each counts once in every class that they have
        person, labels = np.divmod(np.unique(person * len(names) + labels), len(names))
    (members, true), (others, false) = (
        [
            np.bincount(labels[chosen[person]], minlength=len(names))
            for chosen in (role, role & (p_values <= level))
        ]
        for role in (blinded.key.member, blinded.key.nonmember)
    )
    cells = zip(*(each.tolist() for each in (members, true, others, false)), strict=True)
    return [
        {"class": name, "members": None, "nonmembers": None, "tpr": None, "fpr": None}
        if hidden
        else {"class": name, "members": m, "nonmembers": n, "tpr": tp / m, "fpr": fp / n}
        for name, hidden, (m, tp, n, fp) in zip(
            names, too_small(members, others), cells, strict=True
        )
    ]


def by_group(
    blinded: Blinded, groups: pd.DataFrame, scores: Floats, common: Floats, levels: Sequence[float]
) -> tuple[list[GroupRow], Floats]:
    """Each group's rates, and the conditional p-values at the first level."""
    roles, people, hidden = blinded.key, blinded.candidates.people, []
    masks: dict[tuple[Any, Any], Mask] = {}
    for column, values in groups.items():
        present = values.cat.remove_unused_categories().cat.categories
        chosen = [people.with_any((values == value).to_numpy()) for value in present]
        masks |= {(column, value): rows for value, rows in zip(present, chosen, strict=True)}
        sides = roles.member, roles.nonmember
        hidden += [*too_small(*(np.array([side[rows].sum() for rows in chosen]) for side in sides))]
    own = [roles.take(rows).p_values(scores[rows]) for rows in masks.values()]
    conditional = [conditional_p_values(common, own, [*masks.values()], roles, at) for at in levels]

    def figures_at(level: float, rows: Mask, within: Floats, held: Floats) -> GroupLevel:
        group = roles.take(rows)

        def rates(p_values: Floats, supported: bool) -> operating_points.Point | None:
            flagged = p_values[rows] <= level
            sides = flagged[group.member], flagged[group.nonmember]
            return operating_points.rates(*sides) if supported else None

        return {
            "level": level,
            "common": rates(common, roles.supports(level)),
            "conditional": rates(held, group.supports(level)),
            "own": operating_points.calibrated_point(within, group, level),
        }

    def row(column: str, value: str, rows: Mask, within: Floats, is_hidden: bool) -> GroupRow:
        return {
            "column": column,
            "value": value if rows.sum() >= MIN_NAMED else None,
            "members": None if is_hidden else int(roles.member[rows].sum()),
            "nonmembers": None if is_hidden else int(roles.nonmember[rows].sum()),
            "at_fpr": [
                {"level": level, "common": None, "conditional": None, "own": None}
                if is_hidden
                else figures_at(level, rows, within, held)
                for level, held in zip(levels, conditional, strict=True)
            ],
        }

    cells = zip(masks.items(), own, hidden, strict=True)
    return [row(*name, rows, within, hide) for (name, rows), within, hide in cells], conditional[0]


def score_table(
    blinded: Blinded, name: str, columns: dict[str, Floats], row_scores: Floats
) -> pd.DataFrame:
    """`columns` hold one value a person, which each of that person's rows gets."""
    person = blinded.candidates.people.of_row
    table = pd.DataFrame(
        {
            "record": blinded.record_ids,
            "role": pd.array(CANDIDATE_ROLES, dtype=STRING).take(blinded.roles),
            "attack": pd.array([name], dtype=STRING).repeat(len(person)),
        }
        | {column: values[person] for column, values in columns.items()}
    )
    if blinded.key.n_folds > 1:
        table["fold"] = blinded.row_key.folds
    if blinded.files is not None:
        table["file"] = pd.array(
            [file.decode(errors="backslashreplace") for file in blinded.files], STRING
        )
    if blinded.candidates.person is not None:
        table["person"], table["row_score"] = person, row_scores
    return table.sort_values("record")


def utility(blinded: Blinded, model: LabModel, has_labels: bool = True) -> Utility:
    """By the task's own metric, on the members and on the non-members."""
    records, task, train, test = blinded.candidates, blinded.candidates.task, None, None
    if has_labels:
        grades, labels = map(
            blinded.by_role, (signal_of(model, records, task.graded), records.labels)
        )
        train, test = map(task.utility, grades[:2], labels[:2])
    return {
        "metric": task.metric,
        "train_score": train,
        "test_score": test,
        "train_accuracy": train if task.has_classes else None,
        "test_accuracy": test if task.has_classes else None,
    }


def cost_of_defense(
    name: str, informed: bool, blinded: Blinded, defended: LabModel, undefended: LabModel
) -> DefenseCost:
    """What the defense costs, over all candidates."""

    def compare(batch: Records) -> Floats:
        before, after = undefended.probabilities(batch), defended.probabilities(batch)
        changed = before.argmax(axis=1) != after.argmax(axis=1)
        distance = np.abs(after - before).sum(axis=1)
        return np.column_stack([distance, distance > _ROUNDING, changed])

    distortion = answers = labels = None
    if blinded.candidates.task.has_classes:
        distortion, answers, labels = in_batches(compare, blinded.candidates).mean(axis=0).tolist()
    return {
        "name": name,
        "informed": informed,
        "undefended": utility(blinded, undefended),
        "l1_distortion": distortion,
        "answers_changed": answers,
        "labels_changed": labels,
    }
