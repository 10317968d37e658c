"""A score that the user has computed for each record, from a model of any kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia.arrays import Floats, Labels
from mia.errors import InputError
from mia.stats.fit import Fit
from mia.tasks.base import Labelled, OutputKind, Parts, Predictions, Task


@dataclass(frozen=True)
class Scores(Task):
    """The one output is the score, and there are no labels."""

    lower_is_member: bool = False

    name = "scores"
    metric = "mean score"
    when_swapped = (
        "The scores say that the non-members are the members. For a loss, or any score that is "
        "lower for members, give lower_is_member=True or --lower-is-member. Otherwise check that "
        "the two sets are not swapped."
    )

    def labelled(self, labels: Any) -> Labelled:
        raise InputError("No model is trained on scores. Choose the task that the labels pose.")

    def read(
        self, outputs: np.ndarray, kind: OutputKind, names: Sequence[str] | None
    ) -> Predictions:
        try:
            values = np.asarray(outputs, np.float64).reshape(len(outputs), 1)
        except (TypeError, ValueError) as error:
            raise InputError("The scores must be one number for each record.") from error
        if (missing := np.isnan(values)).any():
            raise InputError(
                f"The score is missing for {missing.sum():,} records, first for record "
                f"{missing.argmax() + 1:,}. Fill it in, or remove those records."
            )
        values = -values if self.lower_is_member else values
        # Infinite scores keep their rank, as the logarithm of a loss of 0 should.
        finite = values[np.isfinite(values)]
        beyond = 2 * np.abs(finite).max(initial=0) + 1
        return Predictions(np.nan_to_num(values, posinf=beyond, neginf=-beyond), None, self)

    def matched(self, labels: Any, predictions: Predictions) -> Labelled:
        return Labelled(np.zeros_like(predictions.outputs), ("score",), self)

    def signal(self, outputs: Floats, labels: Labels) -> Floats:
        return outputs[:, 0]

    def summary(self, outputs: Floats, labels: Labels) -> Floats:
        return outputs

    def pull(self, outputs: Floats, labels: Labels) -> Floats:
        return np.ones_like(outputs)

    def graded(self, outputs: Floats, labels: Labels) -> np.ndarray:
        return outputs

    def utility(self, grades: np.ndarray, labels: Labels) -> float:
        return float(grades.mean())

    def fit(self, outputs: Floats, labels: Labels) -> Fit:
        return Fit.of(outputs, labels > 0)

    def parts(self, labels: Labels, names: Sequence[str]) -> Parts:
        return []
