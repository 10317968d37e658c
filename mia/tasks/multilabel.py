"""Any number of labels for each record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mia.arrays import Floats, Ints, Labels
from mia.errors import InputError
from mia.stats.fit import MAX_COLUMNS_RANKED, Fit, sampled_rows
from mia.tasks.base import Labelled, OutputKind, Parts, Predictions, Task
from mia.tasks.columns import is_indicator, label_matrix, output_matrix
from mia.tasks.logits import as_logits, with_two_columns


@dataclass(frozen=True)
class MultiLabel(Task):
    """Labels are columns of 0 and 1, and the outputs one logit for each.

    The signal is the log-odds that all of a record's labels are right, taken as independent.
    """

    name = "multilabel"
    loss = "binary_cross_entropy"
    metric = "F1"
    has_probabilities = True

    def labelled(self, labels: Any) -> Labelled:
        values, names = label_matrix(labels)
        if not is_indicator(values) or len(names) < 2:
            raise InputError(
                "A multi-label model needs two or more columns of labels, each of 0 and 1. For a "
                "model with several outputs of more than two classes, audit each output on its own."
            )
        return Labelled(values.astype(np.int8), names, self)

    def read(
        self, outputs: np.ndarray, kind: OutputKind, names: Sequence[str] | None
    ) -> Predictions:
        values = output_matrix(outputs)
        pairs = as_logits(values.reshape(-1, 1), kind)
        return Predictions((pairs[:, 1] - pairs[:, 0]).reshape(values.shape), None, self)

    def matched(self, labels: Any, predictions: Predictions) -> Labelled:
        """Without labels, the model's own predictions stand in for them."""
        return super().matched(predictions.outputs > 0 if labels is None else labels, predictions)

    def signal(self, outputs: Floats, labels: Labels) -> Floats:
        margins = _margins(outputs, labels)
        log_right = special.log_expit(margins).sum(axis=1)
        # Where 1 - p rounds to 0, it is the sum of the labels' chances of being wrong.
        log_wrong = np.log(-np.expm1(np.minimum(log_right, -1e-200)))
        sure = log_right > -1e-200
        log_wrong[sure] = special.logsumexp(-margins[sure], axis=1)
        return log_right - log_wrong

    def summary(self, outputs: Floats, labels: Labels) -> Floats:
        """With the worst label's margin, the mean confidence and the number of labels."""
        margins = _margins(outputs, labels)
        more = margins.min(axis=1), np.abs(margins).mean(axis=1), labels.sum(axis=1)
        return np.column_stack([self.signal(outputs, labels), *more])

    def pull(self, outputs: Floats, labels: Labels) -> Floats:
        return (2 * labels - 1) * special.expit(-_margins(outputs, labels))

    def choices(self, outputs: Floats, labels: Labels) -> tuple[Floats, Ints]:
        return with_two_columns(outputs.reshape(-1, 1)), labels.ravel().astype(np.int64)

    def graded(self, outputs: Floats, labels: Labels) -> np.ndarray:
        return outputs > 0

    def utility(self, grades: np.ndarray, labels: Labels) -> float:
        """Over all records and labels together, which is called micro-averaged."""
        return float(2 * (grades & (labels == 1)).sum() / max(grades.sum() + labels.sum(), 1))

    def fit(self, outputs: Floats, labels: Labels) -> Fit:
        rows, columns = sampled_rows(outputs), np.argsort(-labels.sum(axis=0))[:MAX_COLUMNS_RANKED]
        return Fit.of(outputs[rows][:, columns], labels[rows][:, columns] == 1)

    def parts(self, labels: Labels, names: Sequence[str]) -> Parts:
        return [
            (name, pd.Series(pd.Categorical.from_codes(column - 1, ["yes"])))
            for name, column in zip(names, labels.T, strict=True)
        ]

    def lacking(self, labels: Labels, among: Labels) -> Ints:
        """Most classifiers refuse a label that is always on, or never."""
        constant = np.flatnonzero((np.ptp(among, axis=0) == 0) & (np.ptp(labels, axis=0) > 0))
        return np.unique((labels[:, constant] != among[0, constant]).argmax(axis=0))


def _margins(outputs: Floats, labels: Labels) -> Floats:
    return outputs.astype(np.float64) * (2 * labels - 1)
