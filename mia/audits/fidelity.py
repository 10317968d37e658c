"""Do the shadows behave like the model?"""

from typing import NamedTuple

import numpy as np
from scipy import special

from mia.adapters.base import adapter_of
from mia.analysis.summary import Finding
from mia.analysis.words import percent
from mia.arrays import Floats, Mask
from mia.attacks.bayesian import base_score
from mia.attacks.retrained import Retrained
from mia.audits.subject import Subject
from mia.data.blinding import Blinded
from mia.lab.handles import MemoryModel
from mia.lab.shadows import Shadows
from mia.runtime.seeds import derive_rng
from mia.stats.best_attack import without_ties
from mia.stats.intervals import Ranking

_MAX_SHADOWS_COMPARED, _MAX_RECORDS, _FEW = 6, 50_000, 50
_SPREAD_RATIO, _DISTANCE_RATIO, _MORE_RECORDS, _MORE_FOUND = 1.5, 2.0, 1.3, 1.2
_UNEXPLAINED, _WORSE = 0.7, 1.15
_NEGLIGIBLE = 0.25  # of the signals' spread
_LOWEST_LEVEL, _FALSE_POSITIVES, _TAIL = 0.01, 15, 0.005


def trained_on_more(subject: Subject, shadows: Shadows) -> list[Finding]:
    refits = (each.model.size for each in shadows.models if isinstance(each, MemoryModel))
    sizes = list(filter(None, refits))
    own = subject.source and adapter_of(subject.source.model).training_size()
    if not (own and sizes and own > _MORE_RECORDS * max(sizes)):
        return []
    message = (
        f"The model seems to have been trained on {own / np.mean(sizes):.1f} times as many records "
        "as its shadows, or with weights. Give the whole training set as members, and any weights "
        "or resampling in a `train` function."
    )
    return [{"kind": "shadow_mismatch", "message": message}]


class _Signals(NamedTuple):
    target: Floats  # (records,)
    shadows: Floats  # (shadows, records)
    is_member: Mask
    seen: Mask  # (shadows, records)

    def both(self, member: bool, seen: bool) -> tuple[Floats, Floats]:
        """The target's and the shadows' signals on the same records."""
        pairs = (self.is_member == member) & (self.seen == seen)
        return np.broadcast_to(self.target, pairs.shape)[pairs], self.shadows[pairs]


def unlike_the_target(subject: Subject, blinded: Blinded, shadows: Shadows) -> list[Finding]:
    reason, signals = _compared(subject, blinded, shadows)
    if not reason:
        return _leaks_less(signals, shadows.plan.group_size)
    message = (
        f"The shadows do not behave like the model: {reason}. Give a `train` function that "
        "repeats the whole training from the start, with its weights, resampling and stopping "
        "rule, and give the whole training set as members."
    )
    return [{"kind": "shadow_mismatch", "message": message}]


def unlike_stand_ins(subject: Subject, blinded: Blinded, shadows: Shadows) -> list[Finding]:
    reason, signals = _compared(subject, blinded, shadows)
    if not reason and _leaks_less(signals, shadows.plan.group_size):
        reason = "they leak far more"
    return _unlike(reason)


def unlike_retrained(own: Retrained, is_member: Mask) -> list[Finding]:
    """These share the model's trunk, which has seen the members, so they are judged otherwise."""
    target, inside, outside, _, distilled = map(_trimmed, own)
    unit = target[~is_member].std() + 1e-9
    gap = (target[is_member].mean() - target[~is_member].mean()) / unit
    noise = (is_member.sum() ** -1.0 + (~is_member).sum() ** -1.0) ** 0.5
    theirs = inside[is_member].mean() - outside[~is_member].mean()
    if np.std(target - distilled) > _UNEXPLAINED * target.std() + 1e-9:
        return _unlike("they fail to learn its answers")
    if theirs / (outside[~is_member].std() + 1e-9) < gap / 2 - max(_NEGLIGIBLE, 2 * noise):
        return _unlike("they overfit less")
    missed, by_them = np.mean(target[is_member] < 0), np.mean(outside[~is_member] < 0)
    if missed > _WORSE * by_them + 2 * noise:
        return _unlike("they fit new records better than it fits its own members")
    return []


def _unlike(reason: str | None) -> list[Finding]:
    message = (
        f"The stand-in shadows do not behave like the model: {reason}. Check that the records are "
        "prepared as in training, and give a `train` function or a model that can be refitted."
    )
    return [{"kind": "unlike_stand_ins", "message": message}] if reason else []


def _compared(subject: Subject, blinded: Blinded, shadows: Shadows) -> tuple[str | None, _Signals]:
    """How they differ on the same records, and the signals of one row a person."""
    records = blinded.candidates.take(slice(_MAX_RECORDS))
    target = records.task.signal(
        subject.outputs[blinded.record_ids[: len(records)]], records.labels
    )
    is_member, seen = blinded.row_key.member[: len(records)], shadows.trained_on(records)
    references, rows = shadows.signals(records, records.task.signal), records.people.first_rows
    # A few extreme answers, such as a forest's zeros, would otherwise decide.
    own, theirs = _trimmed(target), _trimmed(references)
    unit = np.max([own[~is_member].std(), theirs[~seen].std(), 1e-9])
    reason = _difference(_Signals(own / unit, theirs / unit, is_member, seen), len(rows))
    return reason, _Signals(target[rows], references[:, rows], is_member[rows], seen[:, rows])


def _trimmed(signals: Floats) -> Floats:
    return signals.clip(*np.quantile(signals, [0.005, 0.995], axis=-1, keepdims=True))


def _leaks_less(signals: _Signals, group_size: int) -> list[Finding]:
    """The first group's shadows and the model are attacked alike, with the other shadows."""
    if len(signals.shadows) < 2 * group_size:
        return []
    references, rng = special.log_expit(signals.shadows[group_size:]), derive_rng(0, "ties")

    def ranking(own: Floats, is_member: Mask) -> Ranking:
        scores = without_ties(base_score(special.log_expit(own), references), rng)
        return Ranking.of(scores[is_member], scores[~is_member])

    own = ranking(signals.target, signals.is_member)
    level = min(max(_LOWEST_LEVEL, _FALSE_POSITIVES / own.n_calibration), 0.5)
    played = zip(signals.shadows[:group_size], signals.seen, strict=False)
    usual = float(np.mean([ranking(*each).tpr(level) for each in played]))
    if usual <= _MORE_FOUND * (most := own.upper(level, _TAIL)):
        return []
    message = (
        f"One attack finds {percent(usual)} of the shadows' members, but at most {percent(most)} "
        "of the model's. Check that none of the non-members was trained on, as when a validation "
        "set goes into the last fit, and that the records are prepared as in training."
    )
    return [{"kind": "shadow_mismatch", "message": message}]


def _difference(signals: _Signals, n_people: int) -> str | None:
    """The signals are in units of their spread on records that a model has not seen."""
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
    shadows, seen = signals.shadows[:_MAX_SHADOWS_COMPARED], signals.seen[:_MAX_SHADOWS_COMPARED]
    first, second = np.triu_indices(len(shadows), 1)
    gaps = shadows[first] - shadows[second]
    alike = {side: (seen[first] == side) & (seen[second] == side) for side in (True, False)}
    usual = {side: _distance(gaps[both]) for side, both in alike.items() if both.sum() >= _FEW}
    return usual or dict.fromkeys(alike, _distance(gaps))  # a single pair agrees on none


def _distance(gaps: Floats) -> float:
    return float(np.sqrt(np.mean(gaps**2)))
