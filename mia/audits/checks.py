"""The checks that an audit makes of what it was given, before any attack runs."""

from collections.abc import Callable

import numpy as np
from scipy import special

from mia.analysis.shift import CLUSTERED
from mia.analysis.summary import Finding
from mia.audits.fidelity import trained_on_more, unlike_the_target
from mia.audits.misreading import misread, misspelt
from mia.audits.subject import Subject
from mia.data.blinding import Blinded
from mia.lab.shadows import Shadows

_MAX_RECORDS = 50_000
_FAR_ROWS, _LEAST_CORRELATION = 32, 0.1


def check_model(
    subject: Subject,
    blinded: Blinded,
    shadows: Shadows | None,
    one_refit: Callable[[], Shadows | None],
    is_gated: bool,
) -> list[Finding]:
    """Without shadows, the model is refitted once if a gate or a doubt makes that worthwhile."""
    if found := misspelt(subject):
        return found
    if not (refits := shadows or (one_refit() if is_gated else None)):
        return misread(subject, None, one_refit)
    smaller = trained_on_more(subject, refits)
    if smaller or len(blinded.candidates) < len(subject.records):
        # Refits on fewer records fit them better, and are no yardstick but for chance.
        return misread(subject, None, lambda: refits) + smaller
    if (found := misread(subject, refits, one_refit)) or not shadows:
        return found
    return unlike_the_target(subject, blinded, shadows)


def clustered_rows(subject: Subject) -> list[Finding]:
    """Predictions or labels in adjacent rows are alike, and not for the rows being sorted."""
    records, rows = subject.records, np.flatnonzero(~subject.is_member)[:_MAX_RECORDS]
    if records.person is not None or len(rows) < 4 * _FAR_ROWS:
        return []
    outputs, labels = subject.outputs[rows], records.labels[rows]
    last = special.softmax(outputs, axis=1) if records.task.has_classes else outputs
    columns = records.task.signal(outputs, labels), last[:, -1], labels.reshape(len(rows), -1)[:, 0]
    # In both halves, as one block of a rare class is no sign of people.
    if any(all(map(_comes_in_runs, np.array_split(column, 2))) for column in columns):
        return [{"kind": "clustered", "message": CLUSTERED}]
    return []


def _comes_in_runs(values: np.ndarray) -> bool:
    from scipy import stats

    if np.count_nonzero(np.diff(values)) < 10:
        return False
    ranks = stats.zscore(stats.rankdata(values))
    near, far = (np.mean(ranks[lag:] * ranks[:-lag]) for lag in (1, _FAR_ROWS))
    return bool(near - far > max(_LEAST_CORRELATION, 3.5 * len(values) ** -0.5) and far < near / 2)
