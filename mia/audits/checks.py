"""Was the model asked and read as its owner does it, and do the shadows behave like it?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from mia.arrays import Floats, Mask
from mia.attacks.signals import log_odds
from mia.audits.subject import Subject
from mia.data.blinding import Blinded
from mia.lab.handles import MemoryModel
from mia.lab.shadows import Shadows
from mia.models.training_size import trace_of_size
from mia.report.findings import Finding
from mia.report.shift import CLUSTERED
from mia.stats.fit import HARDLY_RELATED, Fit

_MAX_SHADOWS_COMPARED, _MAX_RECORDS, _FEW = 6, 50_000, 50
_WORSE, _WORSE_BY = 1.5, 0.02  # times the refits' share of wrongly ordered pairs, and beyond that
_SPREAD_RATIO, _DISTANCE_RATIO = 1.5, 2.0
_MORE_RECORDS = 1.3
_NEGLIGIBLE = 0.25  # of the signals' spread
_FAR_ROWS, _LEAST_CORRELATION = 32, 0.1

_CAUSES = (
    "Check that the columns, their order, the spelling of categories and any scaling are as in "
    "training, that the labels belong to their rows, and that the members are all of this "
    "model's training records."
)


def check_model(
    subject: Subject,
    blinded: Blinded,
    shadows: Shadows | None,
    one_refit: Callable[[], Shadows | None],
) -> list[Finding]:
    """Refits on fewer records than the model had fit them better, and are no yardstick."""
    found = clustered_outputs(subject)
    if shadows and len(blinded.candidates) < len(subject.records):
        return found + misread(subject, None, lambda: shadows)
    if shadows and (smaller := _trained_on_more(subject, shadows)):
        return found + misread(subject, None, lambda: shadows) + smaller
    found += misread(subject, shadows, one_refit)
    return found + (unlike_the_target(subject, blinded, shadows) if shadows else [])


def _trained_on_more(subject: Subject, shadows: Shadows) -> list[Finding]:
    refits = (each.model.size for each in shadows.models if isinstance(each, MemoryModel))
    sizes, own = list(filter(None, refits)), subject.source and trace_of_size(subject.source.model)
    if not (own and sizes and own > _MORE_RECORDS * max(sizes)):
        return []
    message = (
        f"The model seems to have been trained on {own / np.mean(sizes):.1f} times as many records "
        "as its shadows, or with weights. Give the whole training set as members, and any weights "
        "or resampling in a `train` function."
    )
    return [{"kind": "shadow_mismatch", "message": message}]


def misread(
    subject: Subject, shadows: Shadows | None, one_refit: Callable[[], Shadows | None]
) -> list[Finding]:
    """A model that is asked wrongly hides its members. One that is weak fits as its refits do.

    The measure is the AUC, which unbalanced classes and a moved threshold do not lower.
    """
    if not subject.has_labels:
        return []
    rows = np.flatnonzero(subject.is_member)
    own = Fit.of(subject.logits[rows], subject.records.labels[rows])
    # A model may honestly give one answer to all, where a class is rare.
    unrelated = own.is_by_chance and np.ptp(subject.logits[rows], axis=0).any()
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
        fits.append(Fit.of(model.logits(trained), trained.labels))
    worst = min(fits)
    margin = 2.5 * np.hypot(own.error, worst.error)
    far_worse = 1 - own.auc > _WORSE * (1 - worst.auc) + _WORSE_BY + margin
    if not far_worse and not (unrelated and worst.auc > HARDLY_RELATED + margin):
        return []
    message = (
        f"The model fits its own members much worse (AUC {own.auc:.2f}) than its refits fit theirs "
        f"({worst.auc:.2f} or more). {_CAUSES}"
    )
    return [{"kind": "misread", "message": message}]


class _Signals(NamedTuple):
    """In units of their spread among the records that a model has not seen."""

    target: Floats  # (records,)
    shadows: Floats  # (shadows, records)
    is_member: Mask
    seen: Mask  # (shadows, records)

    def both(self, member: bool, seen: bool) -> tuple[Floats, Floats]:
        """The target's and the shadows' signals on the same records."""
        pairs = (self.is_member == member) & (self.seen == seen)
        return np.broadcast_to(self.target, pairs.shape)[pairs], self.shadows[pairs]


def unlike_the_target(subject: Subject, blinded: Blinded, shadows: Shadows) -> list[Finding]:
    """It compares the two on the same records, so that only their behaviour differs."""
    records = blinded.candidates.take(slice(_MAX_RECORDS))
    target = log_odds(subject.logits[blinded.record_ids[: len(records)]], records.labels)
    is_member, seen = blinded.row_key.member[: len(records)], shadows.trained_on(records)
    # A few extreme answers, such as a forest's zeros, would otherwise decide.
    own, theirs = (_trimmed(each) for each in (target, shadows.signals(records, log_odds)))
    unit = max(own[~is_member].std(), theirs[~seen].std(), 1e-9)
    signals = _Signals(own / unit, theirs / unit, is_member, seen)
    if not (reason := _difference(signals, len(records.people))):
        return []
    message = (
        f"The shadows do not behave like the model: {reason}. Give a `train` function that "
        "repeats the whole training from the start, with its weights, resampling and stopping "
        "rule, and give the whole training set as members."
    )
    return [{"kind": "shadow_mismatch", "message": message}]


def _trimmed(signals: Floats) -> Floats:
    return signals.clip(*np.quantile(signals, [0.005, 0.995], axis=-1, keepdims=True))


def _difference(signals: _Signals, n_people: int) -> str | None:
    (own_in, their_in), (own_out, their_out) = signals.both(True, True), signals.both(False, False)
    if not (len(own_in) and len(own_out)):
        return None
    own_gap, their_gap = own_in.mean() - own_out.mean(), their_in.mean() - their_out.mean()
    share = signals.is_member.mean()
    noise = (n_people * share * (1 - share)) ** -0.5
    # How much better they fit the target's members than others, among records that they never saw.
    inherited = signals.both(True, False)[1].mean() - their_out.mean()
    if inherited > max(4.5 * noise, own_gap / 3):
        return "they know its members without having been trained on them"
    if abs(own_gap - their_gap) > max(0.4 * max(own_gap, their_gap), _NEGLIGIBLE, 2 * noise):
        return f"they overfit {'less' if their_gap < own_gap else 'more'}"
    # Each shadow's own, as some recipes differ widely from one fit to the next.
    spreads, own = signals.shadows.std(axis=1, where=~signals.seen), own_out.std()
    if own > _SPREAD_RATIO * spreads.max() + 2 * noise:
        return "they are less confident"
    if spreads.min() > _SPREAD_RATIO * own + 2 * noise:
        return "they are more confident"
    apart = {True: _distance(own_in - their_in), False: _distance(own_out - their_out)}
    usual = _among_themselves(signals)
    if any(apart[seen] > _DISTANCE_RATIO * usual[seen] + _NEGLIGIBLE for seen in usual):
        return "their answers differ far more from its answers than from each other's"
    return None


def _among_themselves(signals: _Signals) -> dict[bool, float]:
    """On records that two have both seen, and on those that neither has, if there are any."""
    shadows, seen = (each[:_MAX_SHADOWS_COMPARED] for each in (signals.shadows, signals.seen))
    first, second = np.triu_indices(len(shadows), 1)
    gaps = shadows[first] - shadows[second]
    alike = {side: (seen[first] == side) & (seen[second] == side) for side in (True, False)}
    usual = {side: _distance(gaps[both]) for side, both in alike.items() if both.sum() >= _FEW}
    return usual or dict.fromkeys(alike, _distance(gaps))  # a single pair agrees on none


def _distance(gaps: Floats) -> float:
    return float(np.sqrt(np.mean(gaps**2)))


def clustered_outputs(subject: Subject) -> list[Finding]:
    """Without features: answers in adjacent rows are alike, and not for the rows being sorted."""
    from scipy import stats

    records = subject.records
    rows = np.flatnonzero(~subject.is_member)[:_MAX_RECORDS]
    if records.has_features or records.person is not None or len(rows) < 4 * _FAR_ROWS:
        return []
    logits = subject.logits[rows]
    answers = log_odds(logits, records.labels[rows]), special.softmax(logits, axis=1)[:, -1]
    for ranks in (stats.zscore(stats.rankdata(each)) for each in answers if np.ptp(each) > 0):
        near, far = (np.mean(ranks[lag:] * ranks[:-lag]) for lag in (1, _FAR_ROWS))
        if near - far > max(_LEAST_CORRELATION, 5 * len(rows) ** -0.5) and far < near / 3:
            return [{"kind": "clustered", "message": CLUSTERED}]
    return []
