"""Read a user's own model, without importing its library or altering it."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from mia.adapters.inputs import Inputs, comes_from
from mia.adapters.pairwise import one_against_rest
from mia.adapters.precision import at_common_precision
from mia.adapters.querying import Predict, answers_vary, ask
from mia.arrays import Floats, Mask
from mia.errors import InputError
from mia.runtime import progress
from mia.tasks.logits import OutputKind, as_logits, predicted_classes, with_two_columns

REPEATS = 64  # answers that are averaged, where they vary

_MARGINS: dict[str, dict[str, Any]] = {
    "catboost": {"prediction_type": "RawFormulaVal"},
    "lightgbm": {"raw_score": True},
    "xgboost": {"output_margin": True},
}
_CLASSIFYING = (
    "binary", "multi", "cross_entropy", "logloss", "crossentropy", "focal", "custom",
    "pythonuserdefined",
)  # fmt: skip
_CUSTOM = ' If it is a classifier with an objective of your own, give outputs="logits".'
_NOT_CLASSIFYING = ("multirmse", "multiquantile", "multilogloss", "multicrossentropy")


class Predictions(NamedTuple):
    logits: Floats
    classes: list[Any] | None  # those of the columns, if the model knows them
    vary: bool = False  # so the logits are a mean

    def named(self, classes: Sequence[Any]) -> "Predictions":
        if len(classes) != (width := self.logits.shape[1]):
            raise InputError(
                f"{len(classes)} classes are named, and the outputs stand for {width}. Name each "
                "once."
            )
        return self._replace(classes=list(classes))


def answers_of(
    model: Any,
    inputs: Inputs,
    kind: OutputKind = "auto",
    names: Sequence[str] | None = None,  # the labels of the data, for a model that gives labels
    is_member: Mask | None = None,
    may_vary: bool = True,
) -> Predictions:
    """Logits where the model has them, as probabilities round to 1 where members lie."""
    classes = _classes(model, kind)
    predict, kind = _predictor(model, kind, classes)
    outputs = ask(predict, inputs)
    if kind == "auto":
        kind = getattr(model, "output_kind", kind)  # an ONNX graph's, now that it has answered
    if is_member is not None:
        outputs = at_common_precision(outputs, is_member)
    answers = answers_in(outputs, kind, names)
    if may_vary and answers_vary(predict, inputs, outputs):
        answers = _averaged(predict, inputs, kind, answers)
    elif hasattr(model, "predict_proba") and (margin := _margin(model)):
        exact: Floats = ask(margin, inputs).astype(np.float64)
        exact = with_two_columns(exact.reshape(len(exact), -1))
        if exact.shape == answers.logits.shape and _agree(exact, answers.logits):
            answers = answers._replace(logits=exact)
    if answers.classes or not (classes := classes or _classes(model, "logits")):
        return answers
    if len(classes) not in (1, width := answers.logits.shape[1]):
        raise InputError(
            f"The model has {len(classes)} classes but {width} outputs. Give one column per class."
        )
    return answers._replace(classes=classes)


def answers_in(outputs: np.ndarray, kind: OutputKind, names: Sequence[str] | None) -> Predictions:
    if outputs.dtype == object and isinstance(outputs.flat[0], dict):  # {class: probability}
        table = pd.DataFrame(list(outputs.flat)).fillna(0)
        table = table[sorted(table, key=str)]
        return Predictions(as_logits(table, kind), list(table))
    if as_labels := predicted_classes(outputs, names):
        return Predictions(*as_labels)
    return Predictions(as_logits(outputs, kind), None)


def _predictor(
    model: Any, kind: OutputKind, classes: list[Any] | None
) -> tuple[Predict, OutputKind]:
    if comes_from(model, "torch"):
        from mia.adapters.pytorch.modules import predictor

        return predictor(model), kind
    # With an objective of the user's own, a booster's probabilities are not what they say.
    if callable(getattr(last_step(model), "objective", None)) and (margin := _margin(model)):
        return margin, "logits"
    if hasattr(model, "predict_proba"):
        return model.predict_proba, "probabilities"
    if getattr(model, "__name__", None) == "decision_function" and hasattr(model, "__self__"):
        model = model.__self__
    if margin := _margin(model):
        return margin, "logits"
    if callable(model):
        return model, kind
    if hasattr(model, "predict") and classes:
        return lambda batch: np.reshape(model.predict(batch), (-1, 1)) == classes, "probabilities"
    raise InputError(
        f"A {type(model).__name__} cannot be audited. Give a fitted classifier, a torch "
        "module, or a function from a batch to probabilities or logits."
    )


def _averaged(
    predict: Predict, inputs: Inputs, kind: OutputKind, first: Predictions
) -> Predictions:
    """An attacker would ask again and again too, each time in other batches."""
    total, rng = np.zeros_like(first.logits), np.random.default_rng(0)
    with progress.task("Averaging the model's answers, as they vary", REPEATS) as advance:
        for _ in range(REPEATS):
            rows = rng.permutation(len(inputs))
            total[rows] += answers_in(ask(predict, inputs, rows), kind, first.classes).logits
            advance(1)
    return Predictions(total / REPEATS, first.classes, vary=True)


def _classes(model: Any, kind: OutputKind) -> list[Any] | None:
    objective = _objective(model)
    # A native XGBoost model keeps its default where it was given an objective of the user's own.
    if objective == "reg:squarederror" and kind == "logits":
        objective = None
    regresses = objective is not None and (
        not objective.startswith(_CLASSIFYING) or objective.startswith(_NOT_CLASSIFYING)
    )
    if hasattr(model, "__sklearn_tags__") and not comes_from(model, "catboost"):
        from sklearn.base import is_classifier
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        regresses = not is_classifier(model)
        try:
            check_is_fitted(model)
        except NotFittedError:
            raise InputError("The model is not fitted. Fit it on the members first.") from None
    classes = getattr(model, "classes_", None)
    if regresses or (classes is not None and len(classes) and np.ndim(classes[0])):
        raise InputError(
            f"This {type(model).__name__} is a regression or multi-label model. Only classifiers "
            "with one label per record can be audited."
            + _CUSTOM
            * (objective == "reg:squarederror")
        )
    return None if classes is None else list(classes) or None


def _objective(model: Any) -> str | None:
    """Of a boosting library's native model, which may be of any kind."""
    if comes_from(model, "catboost"):
        if not model.is_fitted():
            raise InputError("The model is not fitted. Fit it on the members first.")
        return model.get_all_params()["loss_function"].lower()
    if type(model).__name__ == "Booster":
        if comes_from(model, "lightgbm"):
            return model.dump_model(num_iteration=1).get("objective")
        learner = json.loads(model.save_config())["learner"]
        has_classes = int(learner["learner_model_param"]["num_class"]) > 1
        return "multi" if has_classes else learner["objective"]["name"]
    return None


def _margin(model: Any) -> Callable[[Any], Any] | None:
    last = last_step(model)
    for library, options in _MARGINS.items():
        if comes_from(last, library):
            if library == "xgboost" and type(model).__name__ == "Booster":
                # With early stopping it also holds the rounds after the best.
                rounds = 0, int(model.attr("best_iteration") or -1) + 1
                return lambda batch: model.inplace_predict(
                    batch, iteration_range=rounds, predict_type="margin"
                )
            return lambda batch, options=options: model.predict(batch, **options)  # type: ignore[misc]
    margin = getattr(model, "decision_function", None)
    if margin and getattr(last, "decision_function_shape", None) == "ovo":
        n_classes = len(model.classes_)
        return margin if n_classes == 2 else lambda rows: one_against_rest(margin(rows), n_classes)
    return margin


def last_step(model: Any) -> Any:
    """The classifier inside pipelines, searches and wrappers that hand its scores through."""
    if hasattr(model, "steps"):
        return last_step(model.steps[-1][1])
    inner = getattr(model, "best_estimator_", None)
    if inner is None and hasattr(model, "support_"):  # a selector, as RFE
        inner = getattr(model, "estimator_", None)
    return model if inner is None else last_step(inner)


def _agree(first: Floats, second: Floats) -> bool:
    return np.allclose(special.softmax(first, axis=1), special.softmax(second, axis=1), atol=1e-3)
