"""Query and refit a user's own model, without importing its library or altering it."""

import copy
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mia import progress
from mia.arrays import Floats, Ints
from mia.data.given import Inputs, comes_from
from mia.errors import InputError, MiaError, first_line
from mia.models.base import with_two_columns
from mia.models.outputs import Kind, as_logits

Train = Callable[[Any, Any, int], Any]  # inputs, labels and a seed give a fitted model

_CELLS_PER_BATCH, _MAX_BATCH = 1 << 20, 1 << 15
_MARGINS: dict[str, dict[str, Any]] = {
    "catboost": {"prediction_type": "RawFormulaVal"},
    "lightgbm": {"raw_score": True},
    "xgboost": {"output_margin": True},
}
_CLASSIFYING = ("binary", "multi", "cross_entropy", "logloss", "crossentropy", "focal")
_NOT_CLASSIFYING = ("multirmse", "multiquantile", "multilogloss", "multicrossentropy")


class Answers(NamedTuple):
    logits: Floats
    classes: list[Any] | None  # those of the columns, if the model knows them

    def named(self, classes: Sequence[Any]) -> "Answers":
        if len(classes) != (width := self.logits.shape[1]):
            raise InputError(
                f"{len(classes)} classes are named, and the outputs stand for {width}. Name each "
                "once."
            )
        return Answers(self.logits, list(classes))


def answers_of(model: Any, inputs: Inputs, kind: Kind = "auto") -> Answers:
    """Logits where the model has them, as probabilities round to 1 where members lie."""
    classes = _classes(model)
    if comes_from(model, "torch"):
        from mia.models.neural.user_modules import predictor

        return Answers(as_logits(_ask(predictor(model), inputs), kind), classes)
    margin = _margin(model)
    if hasattr(model, "predict_proba"):
        logits = as_logits(_ask(model.predict_proba, inputs), "probabilities")
        if margin:
            exact: Floats = _ask(margin, inputs).astype(np.float64)
            exact = with_two_columns(exact.reshape(len(exact), -1))
            if exact.shape == logits.shape and _agree(exact, logits):
                logits = exact
    elif margin:
        logits = as_logits(_ask(margin, inputs), "logits")
    elif callable(model):
        logits = as_logits(_ask(model, inputs), kind)
    elif hasattr(model, "predict") and classes:
        logits = as_logits(
            _ask(model.predict, inputs)[:, None] == np.array(classes), "probabilities"
        )
    else:
        raise InputError(
            f"A {type(model).__name__} cannot be audited. Give a fitted classifier, a torch "
            "module, or a function from a batch to probabilities or logits."
        )
    if classes and len(classes) not in (1, logits.shape[1]):
        raise InputError(
            f"The model has {len(classes)} classes but {logits.shape[1]} outputs. Give one column "
            "per class."
        )
    return Answers(logits, classes)


def trainer_of(model: Any) -> Train | None:
    """Fits a fresh copy of an estimator. A search is not repeated: its winner is copied."""
    model = getattr(model, "best_estimator_", model)
    if not (hasattr(model, "get_params") and hasattr(model, "fit")):
        return None
    return Cloning(model)


class Cloning:
    def __init__(self, model: Any) -> None:
        self._model = model

    def __call__(self, inputs: Any, labels: Any, seed: int) -> Any:
        from sklearn.base import clone

        if comes_from(self._model, "catboost"):
            return _fresh_catboost(self._model, seed).fit(inputs, labels)
        fresh = clone(self._model)
        seeds = {name: seed for name in fresh.get_params() if name.endswith("random_state")}
        return fresh.set_params(**seeds).fit(inputs, labels)

    def __reduce__(self) -> tuple[Any, ...]:
        """A helper needs the recipe alone."""
        from sklearn.base import clone

        return Cloning, (clone(self._model),)

    @property
    def can_share_cores(self) -> bool:
        """Only scikit-learn's own: others may hold a GPU, or start threads that we cannot limit."""
        from sklearn import get_config

        given = self._model.get_params()
        parts = [self._model, *(part for part in given.values() if hasattr(part, "fit"))]
        return (
            all(type(part).__module__.startswith("sklearn.") for part in parts)
            and all(value in (None, 1) for name, value in given.items() if name.endswith("n_jobs"))
            and get_config()["transform_output"] == "default"  # a helper would not have it
        )


def refitted(
    train: Train, inputs: Inputs, labels: Inputs, kind: Kind, task: tuple[Ints, int]
) -> tuple[Answers, Any]:
    """A new model's answers on all inputs and, for views of images, the model."""
    rows, seed = task
    model = train(inputs.batch(rows), labels.batch(rows), seed)
    return answers_of(model, inputs, kind), model if inputs.is_images else None


def _fresh_catboost(model: Any, seed: int) -> Any:
    """It may have learnt its text columns in `fit`, and by default it prints and writes files."""
    loud = ("verbose", "verbose_eval", "silent", "random_state", "use_best_model", "save_snapshot")
    given = {name: value for name, value in model.get_params().items() if name not in loud}
    given |= {"logging_level": "Silent", "allow_writing_files": False, "random_seed": seed}
    given |= {"cat_features": model.get_cat_feature_indices() or None}
    given |= {"text_features": model.get_text_feature_indices() or None}
    return type(model)(**copy.deepcopy(given))


def _classes(model: Any) -> list[Any] | None:
    objective = _objective(model)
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
            return model.dump_model(num_iteration=1)["objective"]
        return json.loads(model.save_config())["learner"]["objective"]["name"]
    return None


def _margin(model: Any) -> Callable[[Any], Any] | None:
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    for library, options in _MARGINS.items():
        if comes_from(last, library):
            if library == "xgboost" and type(model).__name__ == "Booster":
                return lambda batch: model.inplace_predict(batch, predict_type="margin")
            return lambda batch, options=options: model.predict(batch, **options)  # type: ignore[misc]
    return getattr(model, "decision_function", None)


def _agree(first: Floats, second: Floats) -> bool:
    return np.allclose(special.softmax(first, axis=1), special.softmax(second, axis=1), atol=1e-3)


def _ask(predict: Callable[[Any], Any], inputs: Inputs) -> np.ndarray:
    size, parts = min(max(_CELLS_PER_BATCH // inputs.width, 16), _MAX_BATCH), []
    size = getattr(inputs, "batch_size", None) or size  # of a loader that pads
    with progress.task("Querying the model", len(inputs), announce=False) as advance:
        for start in range(0, len(inputs), size):
            rows = np.arange(start, min(start + size, len(inputs)))
            try:
                outputs = predict(inputs.batch(rows))
                if not isinstance(outputs, np.ndarray):
                    from mia.models.neural.user_modules import scores_in

                    outputs = scores_in(outputs)
                parts.append(np.asarray(outputs))
            except MiaError:
                raise
            except Exception as error:  # the user's model may raise anything
                raise InputError(
                    f"The model failed on the records ({type(error).__name__}: "
                    f"{first_line(error)}). Give them as it took them in training."
                ) from error
            if parts[-1].shape[:1] != rows.shape:
                raise InputError(
                    f"For {len(rows):,} records the model gave the shape {parts[-1].shape}. It "
                    "must give one row each, as a classifier with one label per record does."
                )
            advance(len(rows))
    return np.concatenate(parts)
