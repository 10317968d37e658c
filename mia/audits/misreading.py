"""Was the model asked and read as its owner does it? If not, it hides its members."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from mia.adapters.scikit_learn.known_categories import column_of_unknowns
from mia.adapters.scikit_learn.refitting import Cloning
from mia.analysis.summary import Finding
from mia.arrays import Ints
from mia.audits.subject import Subject
from mia.lab.shadows import Shadows
from mia.stats.fit import HARDLY_RELATED

_MAX_SHADOWS_COMPARED, _MAX_RECORDS = 6, 50_000
_WORSE = 1.5  # times the refits' share of wrongly ordered pairs
_WORSE_BY = 0.002, 0.02  # beyond that: at least and at most, by how much the refits differ

_CAUSES = (
    "Check that the columns, their order, the spelling of categories and any scaling are as in "
    "training, that the labels belong to their rows, and that the members are exactly this "
    "model's training records. Leave out records that were used only for early stopping or "
    "calibration."
)


def misspelt(subject: Subject) -> list[Finding]:
    source = subject.source
    if not source or not isinstance(source.inputs.values, pd.DataFrame):
        return []
    members = source.inputs.values.iloc[np.flatnonzero(subject.is_member)[:_MAX_RECORDS]]
    if not (found := column_of_unknowns(source.model, members)):
        return []
    # The value itself stays out of a file that is meant for sharing.
    message = (
        f"Many members have a value in the column '{found}' that the model's encoder did not see "
        "in training, so the model ignores it. Give the values with the type, letter case and "
        "spaces that they had in training."
    )
    return [{"kind": "misread", "message": message}]


def misread(
    subject: Subject, shadows: Shadows | None, one_refit: Callable[[], Shadows | None]
) -> list[Finding]:
    """A model that is honestly weak fits its members as its refits fit theirs.

    The measure is the AUC, which unbalanced classes and a moved threshold do not lower.
    """
    if not subject.has_labels:
        return []
    rows = np.flatnonzero(subject.is_member)
    task = subject.records.task
    if found := _off_scale(subject, rows, lambda: shadows or one_refit()):
        return found
    own = task.fit(subject.outputs[rows], subject.records.labels[rows])
    # A model may honestly give one answer to all, where a class is rare.
    unrelated = own.is_by_chance and np.ptp(subject.outputs[rows], axis=0).any()
    if not (shadows or unrelated):
        return []
    if (shadows := shadows or one_refit()) is None:
        message = (
            f"The model's outputs are unrelated to its own members' labels (AUC {own.auc:.2f}). "
            f"{_CAUSES} If the model really is that weak, give `train` or a model that can be "
            "refitted, to show it."
        )
        return [{"kind": "misread", "message": message}]
    pool, fits = shadows.plan.pool, []
    for index, model in enumerate(shadows.models[:_MAX_SHADOWS_COMPARED]):
        trained = pool.take(shadows.plan.rows(index)[:_MAX_RECORDS])
        fits.append(task.fit(model.outputs(trained), trained.labels))
    worst = min(fits)
    margin = 2.5 * np.hypot(own.error, worst.error)
    slack = np.clip(5 * (max(fits).auc - worst.auc), *_WORSE_BY)
    if len(fits) == 1 and worst.auc < 1 - _WORSE_BY[0]:
        slack = _WORSE_BY[1]
    far_worse = 1 - own.auc > _WORSE * (1 - worst.auc) + slack + margin
    if not far_worse and not (unrelated and worst.auc > HARDLY_RELATED + margin):
        return []
    message = (
        f"The model fits its own members much worse (AUC {own.auc:.3f}) than its refits fit theirs "
        f"({worst.auc:.3f} or more). {_CAUSES}"
    )
    return [{"kind": "misread", "message": message}]


def _off_scale(subject: Subject, rows: Ints, refits: Callable[[], Shadows | None]) -> list[Finding]:
    """Ranks do not show it, but it hides the members, whose errors are then no smaller."""
    task, rows = subject.records.task, rows[:_MAX_RECORDS]
    if not task.is_off_scale(subject.outputs[rows], subject.records.labels[rows]):
        return []
    if shadows := refits():  # a model that is shrunk far towards the mean has refits like it
        trained = shadows.plan.pool.take(shadows.plan.rows(0)[:_MAX_RECORDS])
        if task.is_off_scale(shadows.models[0].outputs(trained), trained.labels) and _is_cloned(
            subject
        ):
            return []
    message = (
        "The model's predictions follow its members' labels, but on another scale. Give the labels "
        "in the units that it predicts: if it was trained on logarithms or standardised values, "
        "give those."
    )
    return [{"kind": "misread", "message": message}]


def _is_cloned(subject: Subject) -> bool:
    """A `train` function may transform the labels, and then its models are as far off."""
    return subject.source is not None and isinstance(subject.source.train, Cloning)
