"""scikit-learn's estimators and pipelines, and any other model with its methods."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from mia.adapters.base import MAX_BYTES, RUNS_CODE, Adapter, Feed, Predict, Train, adapter_of
from mia.adapters.inputs import comes_from
from mia.adapters.leaves import Leaves
from mia.adapters.pairwise import one_against_rest
from mia.adapters.scikit_learn import trees
from mia.adapters.scikit_learn.parts import fitted_parts, is_perceptron, last_step, steps_of
from mia.adapters.scikit_learn.refitting import Cloning
from mia.adapters.scikit_learn.stored_rows import kinds_kept, traces_in
from mia.adapters.scikit_learn.training_size import trace_of_size
from mia.arrays import Floats, Labels
from mia.data.records import Records
from mia.errors import InputError
from mia.runtime.sealing import Sealed
from mia.tasks.base import OutputKind, Task
from mia.tasks.classification import Classification
from mia.tasks.columns import OTHER_MODELS, is_indicator
from mia.tasks.multilabel import MultiLabel
from mia.tasks.regression import Regression
from mia.training.weights import Opened

_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")
_METHODS = ("predict_proba", "decision_function")
NOT_FITTED = "The model is not fitted. Fit it on the members first."


class Estimator(Adapter):
    priority = 2
    suffixes: ClassVar[tuple[str, ...]] = (".skops",)
    margin_options: ClassVar[dict[str, Any]] = {}  # with which a booster's `predict` gives logits

    @classmethod
    def accepts(cls, model: Any) -> bool:
        predicts = hasattr(model, "predict") and not callable(model)
        return predicts or any(hasattr(model, method) for method in _METHODS)

    @classmethod
    def load(cls, file: Path, run_code: bool) -> Any:
        from mia.adapters.scikit_learn.skops_files import UntrustedError, load_skops

        try:
            return load_skops(file, run_code, MAX_BYTES)
        except UntrustedError as error:
            raise InputError(f"{file} holds {error}, which can run code. {RUNS_CODE}") from None

    def task(self, kind: OutputKind) -> Task | None:
        classifies = any(hasattr(self.model, method) for method in _METHODS)
        if hasattr(self.model, "__sklearn_tags__") and (own := self._estimator_type()):
            if own not in ("classifier", "regressor"):
                raise InputError(
                    f"This {type(self.model).__name__} is a {own.replace('_', ' ')}. {OTHER_MODELS}"
                )
            if own == "regressor":
                return Regression()
            classifies = True
        if classes := self.classes():
            return MultiLabel() if np.ndim(classes[0]) else Classification()
        return Classification() if classifies else None

    def _estimator_type(self) -> str | None:
        from sklearn.exceptions import NotFittedError
        from sklearn.utils import get_tags
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(self.model)
        except NotFittedError:
            raise InputError(NOT_FITTED) from None
        return get_tags(self.model).estimator_type

    def predictor(self, task: Task | None) -> Predict:
        model = self.model
        if task and not task.has_probabilities:
            return model.predict
        if self.gives_own_probabilities:
            return lambda batch: self.as_matrix(model.predict_proba(batch))
        if margin := self.exact_logits():
            return margin
        if task and task.has_classes and (classes := self.classes()):
            return lambda batch: np.reshape(model.predict(batch), (-1, 1)) == classes
        return model.predict

    def output_kind(self, given: OutputKind) -> OutputKind:
        if self.gives_own_probabilities:
            return "probabilities"
        if self.exact_logits():
            return "logits"
        return "probabilities" if self.classes() else given

    @property
    def gives_own_probabilities(self) -> bool:
        # With an objective of the user's own, a booster's probabilities are not what they say.
        is_custom = callable(getattr(last_step(self.model), "objective", None))
        return hasattr(self.model, "predict_proba") and not (is_custom and self.exact_logits())

    def answers_in_full(self, task: Task) -> bool:
        is_regressor = not task.has_probabilities and hasattr(self.model, "fit")
        return is_regressor or self.gives_own_probabilities

    def as_matrix(self, probabilities: Any) -> Any:
        """A model with several outputs may give one matrix for each."""
        classes = self.classes()
        if not (isinstance(probabilities, list) and classes and np.ndim(classes[0])):
            return probabilities
        if not all(map(is_indicator, classes)):
            raise InputError(
                "This model has several outputs whose classes are not just 0 and 1. Audit each "
                "output on its own, as a function that gives its probabilities."
            )
        pairs = zip(probabilities, classes, strict=True)
        return np.column_stack([each @ (np.asarray(own) == 1) for each, own in pairs])

    def exact_logits(self) -> Predict | None:
        last = last_step(self.model)
        if isinstance(inner := adapter_of(last), Estimator) and (options := inner.margin_options):
            return lambda batch: self.model.predict(batch, **options)
        margin = getattr(self.model, "decision_function", None)
        if margin and getattr(last, "decision_function_shape", None) == "ovo":
            n_classes = len(self.model.classes_)
            return (
                margin if n_classes == 2 else lambda rows: one_against_rest(margin(rows), n_classes)
            )
        return margin

    def trainer(self) -> Train | None:
        can_clone = hasattr(self.model, "get_params") and hasattr(self.model, "fit")
        return Cloning(self.model) if can_clone else None

    def unread(self) -> str | None:
        if not any(comes_from(self.model, library) for library in _LIBRARIES):
            return f"mia does not know what a {type(self.model).__name__} keeps"
        networks = [
            part
            for part in fitted_parts(self.model)
            if is_perceptron(part) or comes_from(part, "torch")
        ]
        if len(networks) > self.is_network():
            return f"a network lies deep inside this {type(self.model).__name__}. Audit it alone"
        return None

    def traces_kept(self) -> set[str]:
        return kinds_kept(self.model)

    def traces(self, task: Task, batches: Iterable[Any], labels: Labels) -> Floats:
        return traces_in(self.model, task, batches, labels)

    def leaf_reader(self) -> Callable[[Any], Leaves] | None:
        return trees.leaf_reader(self.model)

    def is_network(self) -> bool:
        return is_perceptron(steps_of(self.model)[-1])

    def opened(self, feed: Feed, base: Any) -> AbstractContextManager[Opened]:
        from mia.training.opened.dense import dense_network

        *steps, last = steps_of(self.model)

        def encode(records: Records) -> Any:
            inputs = reduce(
                lambda given, step: step.transform(given), steps, feed.batch_of(records)
            )
            return inputs.toarray() if sparse.issparse(inputs) else np.asarray(inputs)

        layers = zip(last.coefs_, last.intercepts_, strict=True)
        return dense_network(layers, last.activation, Sealed(encode)).in_use()

    def training_size(self) -> float | None:
        last = last_step(self.model)
        return trace_of_size(last) if last is self.model else adapter_of(last).training_size()

    def text_inputs(self, names: Sequence[str]) -> list[str]:
        known: set[str] = set()
        for part in fitted_parts(self.model):
            if isinstance(inner := adapter_of(part), Estimator):
                known |= inner.own_text_inputs()
            elif hasattr(part, "categories_") and hasattr(part, "feature_names_in_"):
                pairs = zip(part.feature_names_in_, part.categories_, strict=True)
                known |= {name for name, values in pairs if isinstance(values[0], str)}
        return [name for name in names if name in known]

    def reads_text(self) -> bool:
        """A table's transformer would name its columns."""
        has_words = any(hasattr(part, "build_analyzer") for part in fitted_parts(self.model))
        return has_words and not self.input_names() and not self.input_width()

    def own_text_inputs(self) -> set[str]:
        """Those that this estimator takes as text itself, with no encoder before it."""
        return set()

    def known_words(self) -> set[str]:
        lists = (
            each for part in fitted_parts(self.model) for each in getattr(part, "categories_", [])
        )
        return {word for each in lists for word in each if isinstance(word, str)}


class BoundMethod(Adapter):
    """An estimator's `predict_proba` or `decision_function`, given as a function."""

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return getattr(model, "__name__", None) in _METHODS and hasattr(model, "__self__")

    @property
    def gives_own_probabilities(self) -> bool:
        return self.model.__name__ == "predict_proba"

    def answers_in_full(self, task: Task) -> bool:
        return self.gives_own_probabilities

    def predictor(self, task: Task | None) -> Predict:
        if self.gives_own_probabilities:
            return lambda batch: Estimator(self.model.__self__).as_matrix(self.model(batch))
        return adapter_of(self.model.__self__).exact_logits() or self.model

    def owner(self) -> Any:
        return self.model.__self__

    def output_kind(self, given: OutputKind) -> OutputKind:
        return given if self.gives_own_probabilities else "logits"
