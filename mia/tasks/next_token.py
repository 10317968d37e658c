"""A causal language model predicts each token of a text from those before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia.arrays import Floats, Labels
from mia.errors import InputError
from mia.stats.fit import Fit
from mia.tasks.base import Labelled, OutputKind, Parts, Predictions, Task

_NEARLY_CERTAIN = -1e-12


@dataclass(frozen=True)
class NextToken(Task):
    """A text is its own label. The one output is the mean log-probability of its tokens."""

    name = "next_token"
    loss = "cross_entropy"
    metric = "loss"
    has_tokens = True

    def labelled(self, labels: Any) -> Labelled:
        return Labelled(np.zeros((len(labels), 1)), ("log-probability",), self)

    def read(
        self, outputs: np.ndarray, kind: OutputKind, names: Sequence[str] | None
    ) -> Predictions:
        raise InputError(
            "The task next_token takes a causal language model of transformers, or saved "
            "log-probabilities of tokens in place of the records."
        )

    def signal(self, outputs: Floats, labels: Labels) -> Floats:
        log_p = outputs[:, 0].clip(max=_NEARLY_CERTAIN)
        return log_p - np.log(-np.expm1(log_p))

    def summary(self, outputs: Floats, labels: Labels) -> Floats:
        return self.signal(outputs, labels)[:, None]

    def pull(self, outputs: Floats, labels: Labels) -> Floats:
        return np.ones_like(outputs)

    def graded(self, outputs: Floats, labels: Labels) -> np.ndarray:
        return -outputs[:, 0]

    def utility(self, grades: np.ndarray, labels: Labels) -> float:
        return float(grades.mean())

    def fit(self, outputs: Floats, labels: Labels) -> Fit:
        return Fit.of(outputs, labels > 0)

    def parts(self, labels: Labels, names: Sequence[str]) -> Parts:
        return []
