"""One class for each record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mia.arrays import Floats, Ints, Labels
from mia.errors import InputError
from mia.stats.fit import MAX_COLUMNS_RANKED, Fit, sampled_rows
from mia.tasks.base import Labelled, OutputKind, Parts, Predictions, Signal, SignalName, Task
from mia.tasks.confidence import hinge, is_correct, log_odds
from mia.tasks.labels import assumed_classes, class_name, columns_of, label_column
from mia.tasks.logits import as_logits, predicted_classes, with_absent_classes, with_two_columns


@dataclass(frozen=True)
class Classification(Task):
    """Labels are the classes' numbers, and the outputs one logit a class."""

    name = "classification"
    loss = "cross_entropy"
    metric = "accuracy"
    has_classes = True
    has_probabilities = True

    def labelled(self, labels: Any) -> Labelled:
        codes, classes = pd.factorize(pd.Series(labels), sort=True)
        if len(classes) < 2 or (codes < 0).any():
            raise InputError("Every record needs a label, and the labels need two classes or more.")
        return Labelled(codes, tuple(map(str, classes)), self)

    def read(
        self, outputs: np.ndarray, kind: OutputKind, names: Sequence[str] | None
    ) -> Predictions:
        if outputs.dtype == object and isinstance(outputs.flat[0], dict):  # {class: probability}
            table = pd.DataFrame(list(outputs.flat)).fillna(0)
            table = table[sorted(table, key=str)]
            return Predictions(as_logits(table, kind), list(table), self)
        if as_labels := predicted_classes(outputs, names):
            return Predictions(*as_labels, self)
        return Predictions(as_logits(outputs, kind), None, self)

    def matched(self, labels: Any, predictions: Predictions) -> Labelled:
        """The model's classes come first, then any that it does not know.

        Without labels, the model's own prediction stands in for each.
        """
        logits, width = predictions.outputs, predictions.outputs.shape[1]
        classes = predictions.classes and list(map(class_name, predictions.classes))
        if labels is None:
            codes, names = logits.argmax(axis=1), classes or [*map(str, range(width))]
        else:
            codes, names = label_column(labels)
        classes = classes or assumed_classes(names, width)
        if np.shape(labels)[1:] == (width,):  # one-hot, in the order of the outputs
            names = [classes[int(name)] for name in names]
        places = zip(names, columns_of(names, classes), strict=True)
        every_class = classes + [name for name, column in places if column is None]
        return Labelled(np.array(columns_of(names, every_class))[codes], tuple(every_class), self)

    def aligned(self, predictions: Predictions, names: Sequence[str]) -> Floats:
        logits, classes = predictions.outputs, list(names)
        own = classes[: logits.shape[1]]
        if predictions.classes is not None:
            own = list(map(class_name, predictions.classes))
        if own == classes:
            return logits
        places = [column for column in columns_of(own, classes) if column is not None]
        if len(places) < len(own):  # as when the model numbers the classes that the user has named
            places = [int(name) for name in own]
        return with_absent_classes(logits[:, -len(own) :], places, len(classes))

    def is_coarse(self, outputs: np.ndarray, kind: OutputKind) -> bool:
        """Also where only the largest probabilities are given."""
        if outputs.dtype.kind == "f" and outputs.size > len(outputs) and outputs.min() == 0:
            cut = (outputs == 0).any(axis=1) & (outputs.sum(axis=1) < 0.99)
            if kind != "logits" and cut.mean() > 0.01:
                return True
        return super().is_coarse(outputs, kind)

    def shaped(self, outputs: Floats) -> Floats:
        return with_two_columns(outputs)

    def content(self, labels: Labels) -> list[Any]:
        return [labels.astype(np.int64)]

    def hashes(self, labels: Labels) -> Ints:
        return labels

    def signal(self, outputs: Floats, labels: Labels) -> Floats:
        return log_odds(outputs, labels)

    def signal_named(self, name: SignalName) -> Signal:
        return hinge if name == "hinge" else log_odds

    def summary(self, outputs: Floats, labels: Labels) -> Floats:
        """The log-odds of the label and of the prediction, and the entropy."""
        odds = log_odds(outputs, labels)
        gaps = outputs - outputs.max(axis=1, keepdims=True).astype(np.float64)
        weights = np.exp(gaps)
        total = weights.sum(axis=1)
        entropy = np.log(total) - np.einsum("ij,ij->i", weights, gaps) / total
        return np.column_stack([odds, log_odds(outputs, outputs.argmax(axis=1)), entropy])

    def standardised(self, outputs: Floats) -> Floats:
        """Centred, as softmax ignores a shift."""
        return outputs - outputs.mean(axis=1, keepdims=True)

    def pull(self, outputs: Floats, labels: Labels) -> Floats:
        return self.targets(labels, outputs.shape[1]) - special.softmax(outputs, axis=1)

    def targets(self, labels: Labels, width: int) -> Floats:
        return np.eye(width, dtype=np.float32)[labels]

    def choices(self, outputs: Floats, labels: Labels) -> tuple[Floats, Ints]:
        return outputs, labels

    def graded(self, outputs: Floats, labels: Labels) -> np.ndarray:
        return is_correct(outputs, labels)

    def utility(self, grades: np.ndarray, labels: Labels) -> float:
        return float(grades.mean())

    def fit(self, outputs: Floats, labels: Labels) -> Fit:
        """Of each class's probability, for that class against the rest."""
        classes = np.argsort(-np.bincount(labels), kind="stable")[:MAX_COLUMNS_RANKED]
        rows = sampled_rows(outputs)
        scores = special.log_softmax(outputs[rows], axis=1)[:, classes]
        return Fit.of(scores, labels[rows, None] == classes, exclusive=True)

    def strata(self, labels: Labels) -> Ints:
        return labels

    def parts(self, labels: Labels, names: Sequence[str]) -> Parts:
        classes = pd.Categorical(names, pd.unique(pd.Index(names)))
        return [(None, pd.Series(classes.take(labels)))]

    def lacking(self, labels: Labels, among: Labels) -> Ints:
        """Boosters fail without a class, and a function's columns would slip."""
        classes, examples = np.unique(labels, return_index=True)
        return examples[~np.isin(classes, among)]
