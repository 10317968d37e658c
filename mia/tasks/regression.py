"""One number or several for each record."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Floats, Labels
from mia.errors import InputError
from mia.stats.fit import HARDLY_RELATED, MAX_COLUMNS_RANKED, Fit, sampled_rows
from mia.tasks.base import Labelled, OutputKind, Parts, Predictions, Task
from mia.tasks.columns import is_indicator, label_matrix, output_matrix

_ERROR_UNIT = 0.25  # in standard deviations of the labels
_EXACT, _ROUNDING = 1e-4, 1e-7  # errors that chance seldom gives, and that single precision does
_EXTREME = 0.1  # share of the records at each end that is judged apart
_ONE_SIDED, _SLOPE_RATIO = 0.995, 5


@dataclass(frozen=True)
class Regression(Task):
    """Labels and outputs are values in the same units.

        signal = log(1 + 0.0001 / error) - 4 error

    The error is the root mean square over the outputs, each in standard deviations of its label.
    Its logarithm alone would be ruled by errors that are near 0 by chance, and LiRA finds far less
    with that. The first term matters only for exact answers, as a full tree gives its members.
    """

    # Of all records' labels, whatever their roles. Not in the repr, which cache keys hold.
    centres: tuple[float, ...] = field(default=(0.0,), repr=False)
    scales: tuple[float, ...] = field(default=(1.0,), repr=False)

    name = "regression"
    loss = "squared_error"
    metric = "R2"

    def labelled(self, labels: Any) -> Labelled:
        if labels is None:
            raise InputError(
                "A regression model is audited by its errors, which needs the true values. Give "
                "them as (X, y), or with --label."
            )
        values, names = label_matrix(labels)
        if not np.ptp(values, axis=0).any():
            raise InputError("The label is the same for all records. Give the true values.")
        centres, scales = moments(values)
        task = dataclasses.replace(
            self, centres=tuple(centres.tolist()), scales=tuple(scales.tolist())
        )
        return Labelled(values, names, task)

    def read(
        self, outputs: np.ndarray, kind: OutputKind, names: Sequence[str] | None
    ) -> Predictions:
        if kind != "auto":
            raise InputError(
                f"A regression model gives no {kind}. Give its predictions as they are."
            )
        if np.isinf(values := output_matrix(outputs)).any():
            raise InputError(
                "The model's outputs are infinite for some records. Mend or remove those."
            )
        return Predictions(values, None, self)

    def matched(self, labels: Any, predictions: Predictions) -> Labelled:
        labelled, outputs = super().matched(labels, predictions), predictions.outputs
        if is_indicator(labelled.labels) and np.mean(np.abs(outputs - 0.5) > 1) > 0.1:
            raise InputError(
                "The labels are 0 and 1, and many outputs of this regression model lie far "
                "outside. "
                'If it is a classifier with an objective of your own, give outputs="logits".'
            )
        return labelled

    def is_coarse(self, outputs: np.ndarray, kind: OutputKind) -> bool:
        """Whether all are multiples of a power of ten that is over a hundredth of their spread."""
        values = outputs.reshape(len(outputs), -1).astype(np.float64)
        values = values[:, np.ptp(values, axis=0) > 0]
        steps = values / 10 ** np.ceil(np.log10(values.std(axis=0) / 100))
        return bool((np.abs(steps - steps.round()) < 1e-3).all(axis=0).any())

    def signal(self, outputs: Floats, labels: Labels) -> Floats:
        error = np.sqrt(np.mean(self.pull(outputs, labels) ** 2, axis=1))
        return np.log1p(_EXACT / (error + _ROUNDING)) - error / _ERROR_UNIT

    def summary(self, outputs: Floats, labels: Labels) -> Floats:
        """With the mean error and the mean label, as the size of errors depends on the label."""
        error, label = self.pull(outputs, labels), self.standardised(labels)
        return np.column_stack(
            [self.signal(outputs, labels), error.mean(axis=1), label.mean(axis=1)]
        )

    def standardised(self, outputs: Floats) -> Floats:
        return (outputs - np.array(self.centres)) / np.array(self.scales)

    def restored(self, standardised: Floats) -> Floats:
        return standardised * np.array(self.scales) + np.array(self.centres)

    def pull(self, outputs: Floats, labels: Labels) -> Floats:
        return (labels - outputs) / np.array(self.scales)

    def targets(self, labels: Labels, width: int) -> Floats:
        return self.standardised(labels).astype(np.float32)

    def graded(self, outputs: Floats, labels: Labels) -> np.ndarray:
        return (labels - outputs) ** 2

    def utility(self, grades: np.ndarray, labels: Labels) -> float:
        """The mean over the outputs. One whose labels do not vary counts as 0."""
        variances = labels.var(axis=0)
        unexplained = grades.mean(axis=0) / np.where(variances > 0, variances, 1)
        return float(np.mean(np.where(variances > 0, 1 - unexplained, 0)))

    def fit(self, outputs: Floats, labels: Labels) -> Fit:
        """Of each output, for the labels above their median."""
        rows = sampled_rows(outputs)
        scores, values = (each[rows, :MAX_COLUMNS_RANKED] for each in (outputs, labels))
        median = np.median(values, axis=0)
        return Fit.of(
            scores, np.where(median < values.max(axis=0), values > median, values >= median)
        )

    def is_off_scale(self, outputs: Floats, labels: Labels) -> bool:
        """As when the model was trained on logarithms, or on standardised labels."""
        for column in range(min(outputs.shape[1], MAX_COLUMNS_RANKED)):
            own, true = outputs[:, column], labels[:, column]
            if self.fit(own[:, None], true[:, None]).auc > HARDLY_RELATED:
                slope = np.cov(own, true)[0, 1] / own.var(ddof=1)
                is_one_sided = max(np.mean(own > true), np.mean(own < true)) > _ONE_SIDED
                is_poor = np.mean((own - true) ** 2) > true.var() / 2
                if is_poor and (is_one_sided or not 1 / _SLOPE_RATIO < slope < _SLOPE_RATIO):
                    return True
        return False

    def parts(self, labels: Labels, names: Sequence[str]) -> Parts:
        """Extreme values are what a model can fit only by remembering them."""
        low, high = np.quantile(labels, [_EXTREME, 1 - _EXTREME], axis=0)
        is_low, is_high = labels <= low, labels >= high
        # Where most records share an end, as with counts that are mostly 0, it is no extreme.
        is_low = np.where(is_low.mean(axis=0) > 0.5, labels < low, is_low)
        is_high = np.where(is_high.mean(axis=0) > 0.5, labels > high, is_high)
        codes = np.select([is_low, is_high], [0, 1], -1)
        return [
            (name, pd.Series(pd.Categorical.from_codes(column, ["lowest tenth", "highest tenth"])))
            for name, column in zip(names, codes.T, strict=True)
        ]


def moments(labels: Floats) -> tuple[Floats, Floats]:
    """Each column's mean, and its standard deviation or else 1."""
    return labels.mean(axis=0), np.where(np.ptp(labels, axis=0) > 0, labels.std(axis=0), 1)
