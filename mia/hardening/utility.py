"""How useful a model is on non-members, by any of scikit-learn's scorers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from sklearn import base, metrics

from mia.arrays import Floats
from mia.audits.subject import Subject
from mia.errors import InputError, first_line


@dataclass(frozen=True)
class Utility:
    name: str
    scorer: Any
    is_named: bool

    @classmethod
    def of(cls, scoring: Any, subject: Subject) -> "Utility":
        task = subject.records.task
        if scoring is None:
            has_many = task.has_classes and subject.n_known_classes > 2
            scoring = "accuracy" if has_many else "roc_auc" if task.has_probabilities else "r2"
        if callable(scoring):
            return cls(getattr(scoring, "__name__", "score"), scoring, is_named=False)
        if scoring not in metrics.get_scorer_names():
            raise InputError(
                f"scikit-learn has no scorer '{scoring}'. Give one such as roc_auc, accuracy, "
                "neg_log_loss or r2, or a function of (model, X, y)."
            )
        return cls(scoring, metrics.get_scorer(scoring), is_named=True)

    def __call__(self, model: Any, subject: Subject) -> float:
        """A named scorer gets the answers that are already there, with classes as numbers."""
        rows, source = np.flatnonzero(~subject.is_member & subject.has_known_label), subject.source
        assert source
        assert source.labels
        try:
            if not self.is_named:
                return float(
                    self.scorer(model, source.inputs.batch(rows), source.labels.batch(rows))
                )
            outputs, task = subject.outputs[rows, : subject.n_known_classes], subject.records.task
            labels = subject.records.labels[rows]
            if not task.has_probabilities:
                return float(self.scorer(_Values(), outputs, labels))
            answers = _Logits(outputs.shape[1], task.has_classes)
            return float(self.scorer(answers, outputs, labels.astype(np.int64)))
        except Exception as error:  # the user's scorer may raise anything
            raise InputError(
                f"The scorer {self.name} failed ({first_line(error)}). Choose one for this task."
            ) from error


class _Values(base.RegressorMixin, base.BaseEstimator):
    def predict(self, outputs: Floats) -> Floats:
        return outputs


class _Logits(base.ClassifierMixin, base.BaseEstimator):
    def __init__(self, width: int, has_classes: bool) -> None:
        self.width, self.has_classes = width, has_classes
        self.classes_ = np.arange(width) if has_classes else [np.arange(2)] * width

    def predict(self, logits: Floats) -> np.ndarray:
        return logits.argmax(axis=1) if self.has_classes else (logits > 0).astype(np.int64)

    def predict_proba(self, logits: Floats) -> Any:
        if self.has_classes:
            return special.softmax(logits, axis=1)
        return [special.expit(np.outer(column, [-1, 1])) for column in logits.T]
