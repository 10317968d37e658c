"""Signals for attacks: functions from outputs and labels to one value a record, in float64.

`hinge`, `log_odds`, `log_confidence` and `is_correct` are for classifiers with one class a record.
`records.task.signal` serves any task.
"""

import numpy as np
from scipy import special

from mia.arrays import Floats, Ints, Labels
from mia.tasks.base import Task
from mia.tasks.confidence import hinge, is_correct, log_odds

__all__ = ["hinge", "is_correct", "log_confidence", "log_odds", "tempered_log_confidence"]


def log_confidence(logits: Floats, labels: Ints) -> Floats:
    """log p_y."""
    return special.log_expit(log_odds(logits, labels))


def tempered_log_confidence(
    task: Task, temperature: float, outputs: Floats, labels: Labels
) -> Floats:
    """The logarithm of the confidence whose log-odds are the task's signal."""
    return special.log_expit(task.signal(outputs.astype(np.float64) / temperature, labels))
