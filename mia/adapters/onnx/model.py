"""Query an ONNX model, and read its scores as its owner does."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mia.adapters.onnx.graph import Graph
from mia.adapters.onnx.inputs import TEXT, feed_of, width_of
from mia.adapters.onnx.outputs import Outputs, Roles, roles_of, unclear
from mia.adapters.pairwise import one_against_rest
from mia.arrays import Floats
from mia.tasks.base import OutputKind
from mia.tasks.logits import with_two_columns

_ROUNDING = 5e-3  # of half precision
_SAME_WINS = 2 / 3  # in `one_against_rest`, classes with as many wins differ by less
_DISAGREE = ": the label is not the class with the highest score"


class OnnxModel:
    """Gives a matrix of scores, or a 1-D array of labels if the graph has no scores.

    The first call decides how the outputs are read. Later calls check that, and never change it.
    """

    def __init__(self, file: Path) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # errors are raised; the warnings would repeat per batch
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._graph = Graph(file.read_bytes())
        self._inputs = self._session.get_inputs()
        by_column = len(self._inputs) > 1 and all(width_of(i) in (1, None) for i in self._inputs)
        self.feature_names_in_: list[str] = [each.name for each in self._inputs if by_column]
        self.text_inputs: list[bool] = [each.type == TEXT for each in self._inputs]
        # The converters of scikit-learn and of the boosting libraries give a regression this name.
        self.is_regression = [each.name for each in self._session.get_outputs()] == ["variable"]
        self.output_kind: OutputKind = "auto"
        self._roles: Roles | None = None
        self._classes: list[Any] | None = None
        self._sign = 1
        self._is_pairwise = self._label_by_wins = self._label_is_checked = False
        self._on_top: dict[Any, np.ndarray] = {}  # per label, how often each column was highest
        self._n_labelled: Counter[Any] = Counter()

    @property
    def classes_(self) -> list[Any] | None:
        """None for 0, 1, 2, ...: exporters give these numbers in place of any labels."""
        classes = self._classes or self._learnt_classes()
        return None if classes is None or classes == list(range(len(classes))) else classes

    @property
    def known_words(self) -> set[str]:
        """The categories that its text inputs are looked up among."""
        lists = (self._graph.words_after(each.name) for each in self._inputs if each.type == TEXT)
        return {word for each in lists for words in each for word in words}

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        answers = self._run(frame)
        roles = self._roles or self._find_roles(*answers[0][:2])
        outputs = answers[0][0]
        labels: Any = None
        if roles.label:
            labels = np.concatenate([each[roles.label].ravel()[:n] for each, _, n in answers])
        if not roles.scores:
            self._roles = roles
            return labels
        scores: np.ndarray = np.concatenate([roles.scores_in(each)[:n] for each, _, n in answers])
        if self.is_regression:
            return scores
        if self._is_pairwise:
            n_classes = len(self._classes or [])
            if scores.shape[1] != math.comb(n_classes, 2):
                raise unclear(outputs, ": some pairs of classes have no score")
            scores = one_against_rest(scores, n_classes)
        if self._classes and len(self._classes) != max(scores.shape[1], 2):
            raise unclear(outputs, f": {scores.shape[1]} scores for {len(self._classes)} classes")
        if self._roles is None:
            self._decide(roles, scores, labels)
            self._roles = roles
        scores = self._sign * scores
        if self.output_kind == "probabilities":
            if not _are_fractions(scores):
                raise unclear(outputs, ": only some records have probabilities")
            scores = scores.clip(0, 1)
        if self._label_is_checked and not self._agrees(scores, labels):
            raise unclear(outputs, _DISAGREE)
        return scores

    def _run(self, frame: pd.DataFrame) -> list[tuple[Outputs, int, int]]:
        """Per run of the graph: its outputs, its number of rows, and how many are no padding."""
        feed = feed_of(frame, self._inputs, self._graph)
        names = [each.name for each in self._session.get_outputs()]
        fixed = [size for each in self._inputs for size in each.shape[:1] if isinstance(size, int)]
        size, answers = max(fixed, default=0) or len(frame), []
        for start in range(0, len(frame), size):
            rows = np.arange(start, start + size).clip(max=len(frame) - 1)
            values = self._session.run(None, {name: part[rows] for name, part in feed.items()})
            answers.append(
                (dict(zip(names, values, strict=True)), size, min(size, len(frame) - start))
            )
        return answers

    def _find_roles(self, outputs: Outputs, n_records: int) -> Roles:
        roles = roles_of(outputs, n_records)
        labeller = self._graph.source(roles.label) if roles.label else None
        scorer = self._graph.source(roles.scores[0]) if roles.scores else None
        self._classes = roles.classes or (labeller.classes if labeller else None) or None
        self._label_is_checked = roles.label is not None
        if labeller and labeller.operator == "SVMClassifier":
            # Its probabilities come from a separate fit, and often contradict its label.
            self._label_is_checked = "prob_a" not in labeller.attributes
            self._label_by_wins = len(labeller.classes) > 2
        # Three classes have three pairs, so the number of columns does not tell.
        if (
            scorer
            and scorer.operator == "SVMClassifier"
            and "support_vectors" in scorer.attributes
            and "prob_a" not in scorer.attributes
            and len(scorer.classes) > 2
        ):
            self._is_pairwise, self._classes = True, scorer.classes
        return roles

    def _decide(self, roles: Roles, scores: Floats, labels: Any) -> None:
        """The sign and the kind of the scores."""
        if _are_probabilities(scores) or _are_probabilities(-scores):
            # With raw_scores, skl2onnx negates even the probabilities of a two-class SVC.
            self._sign = 1 if _are_probabilities(scores) else -1
            self.output_kind = "probabilities"
            # The label may come from a threshold of the owner's choice.
            self._label_is_checked &= self._classes is None
            return
        if self._label_is_checked and self._classes:
            own = np.asarray(labels, object)[:, None] == np.array(self._classes, object)
            if (self._highest(-scores) & own).sum() > (self._highest(scores) & own).sum():
                # One column of probabilities is above 0 for both classes.
                self._sign = 1 if scores.shape[1] == 1 and _are_fractions(scores) else -1
        named = "logit" in roles.scores[0].lower()
        if named or self._is_pairwise or (self._sign * scores < -_ROUNDING).any():
            self.output_kind = "logits"
        if scores.shape[1] == 1 and self.output_kind == "auto":
            self._label_is_checked = False  # the classes part at 0 or at 0.5

    def _highest(self, scores: Floats) -> np.ndarray:
        """Which columns could have given the label."""
        scores = with_two_columns(scores)
        slack = _SAME_WINS if self._label_by_wins else 0
        return scores >= scores.max(axis=1, keepdims=True) - slack

    def _agrees(self, scores: Floats, labels: np.ndarray) -> bool:
        """Whether, over all calls, most records have their label's column on top."""
        known = ~np.isnan(scores).any(axis=1)
        highest, (codes, names) = self._highest(scores[known]), pd.factorize(labels[known])
        for code, name in enumerate(names.tolist()):
            self._on_top[name] = self._on_top.get(name, 0) + highest[codes == code].sum(axis=0)
            self._n_labelled[name] += int((codes == code).sum())
        columns = self._columns()
        if self._classes is None:
            if len(set(columns.values())) < len(columns):
                return False
            # Until every class has been seen, the columns are taken for the sorted labels.
            ordered = [columns[name] for name in sorted(columns)]
            if len(columns) < highest.shape[1] and ordered != sorted(ordered):
                return False
        hits = sum(self._on_top[name][column] for name, column in columns.items())
        return 2 * hits >= self._n_labelled.total()

    def _columns(self) -> dict[Any, int]:
        """The column of each label that has been seen."""
        if self._classes:
            return {name: at for at, name in enumerate(self._classes) if name in self._on_top}
        return {name: int(counts.argmax()) for name, counts in self._on_top.items()}

    def _learnt_classes(self) -> list[Any] | None:
        columns = self._columns()
        if columns and all(len(counts) == len(columns) for counts in self._on_top.values()):
            return sorted(columns, key=columns.__getitem__)
        return None


def _are_fractions(scores: Floats) -> bool:
    return not ((scores < -_ROUNDING) | (scores > 1 + _ROUNDING)).any()


def _are_probabilities(scores: Floats) -> bool:
    sums = scores.sum(axis=1)
    return scores.shape[1] > 1 and _are_fractions(scores) and not (abs(sums - 1) > _ROUNDING).any()
