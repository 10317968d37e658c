from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import linalg, optimize

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import NamedAttack
from mia.attacks.regressors.combiner import fit_combiner
from mia.lab.handles import signal_of
from mia.runtime.hardware import one_blas_thread
from mia.settings import settings

_PRIOR_RECORDS = 10  # a class with few public records borrows from the others
_RIDGE = 0.1


@settings
class Contrast(NamedAttack):
    """From the target's answers alone, for when the records' features are not at hand."""

    name: ClassVar[str] = "contrast"

    def score(self, attacker: Attacker) -> Floats:
        parts, n = (attacker.candidates, attacker.public), len(attacker.candidates)
        task = attacker.public.task
        answers = np.concatenate([signal_of(attacker.target, part, task.summary) for part in parts])
        labels = task.strata(np.concatenate([part.labels for part in parts]))
        signal = answers[:, 0] - answers[n:, 0].mean()

        def class_mean(values: Floats) -> Floats:
            sums = np.bincount(labels[n:], values[n:], labels.max() + 1)
            counts = np.bincount(labels[n:], minlength=len(sums))
            return ((sums + _PRIOR_RECORDS * values[n:].mean()) / (counts + _PRIOR_RECORDS))[labels]

        excess = signal - class_mean(signal)
        excess /= np.sqrt(class_mean(excess**2)).clip(min=1e-9)
        with one_blas_thread():
            return contrast(attacker, np.column_stack([excess, answers]))


def contrast(attacker: Attacker, evidence: Floats) -> Floats:
    """The candidates' log-odds of membership, from how their evidence differs from the public's.

    The rows are the candidates, then the public records; the first column is the best guess.
    Non-members and calibration records enter alike, so p-values stay valid however it fits.
    """
    n = len(attacker.candidates)
    is_candidate = np.arange(len(evidence)) < n
    return fit_combiner(evidence, is_candidate, attacker.seed, mixed=True)(evidence[:n])


def blend(attacker: Attacker, evidence: Floats, expected: Sequence[float]) -> Floats:
    """A sum of scores that each rise with membership, for evidence too faint for `contrast`.

    No weight is negative, and the weights best tell the candidates from the public records.
    `expected` is added to each column's difference between the two, in standard errors.
    """
    return _blended(attacker, evidence, expected)[: len(attacker.candidates)]


def summed(attacker: Attacker, scores: Floats, weighed: bool) -> Floats:
    """For the public records too: a blend of equally good guesses, or their plain sum."""
    if weighed:
        return _blended(attacker, scores, [1.0] * scores.shape[1])
    return (scores / scores.std(axis=0).clip(min=1e-30)).sum(axis=1)


def _blended(attacker: Attacker, evidence: Floats, expected: Sequence[float]) -> Floats:
    n = len(attacker.candidates)
    public = evidence[n:]
    spread = np.maximum(public.std(axis=0), 0.01 * evidence.std(axis=0))
    standard = (evidence - public.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    error = np.sqrt(1 / n + 1 / len(public))
    gaps = standard[:n].mean(axis=0) + error * np.array(expected)
    moments = standard[n:].T @ standard[n:] / len(public) + _RIDGE * np.eye(len(gaps))
    root = linalg.cholesky(moments)
    weights = optimize.nnls(root, linalg.solve_triangular(root, gaps, trans="T"))[0]
    weights[0] += not weights.any()
    return standard @ weights / np.linalg.norm(root @ weights)
