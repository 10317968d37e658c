"""Fit a user's estimator again on other records, as it was fitted on its own."""

import copy
from functools import cached_property
from typing import Any

from mia.adapters.base import adapter_of

_SEEDS = ("random_state", "random_seed")
_CALIBRATION_FOLDS = 3


class Cloning:
    def __init__(self, model: Any) -> None:
        self._model = model

    def __call__(self, inputs: Any, labels: Any, seed: int) -> Any:
        fresh = seeded_copy(self._recipe, seed)
        fresh.fit(inputs, labels)
        return fresh

    def __getstate__(self) -> dict[str, Any]:
        """A helper needs the recipe alone."""
        return {"_recipe": self._recipe}

    @cached_property
    def _recipe(self) -> Any:
        return unfitted(self._model)

    @property
    def can_share_cores(self) -> bool:
        """Only scikit-learn's own: others may hold a GPU, or start threads that we cannot limit."""
        from sklearn import get_config

        given = self._recipe.get_params()
        parts = [self._recipe, *(part for part in given.values() if hasattr(part, "fit"))]
        return (
            all(type(part).__module__.startswith("sklearn.") for part in parts)
            and all(value in (None, 1) for name, value in given.items() if name.endswith("n_jobs"))
            and get_config()["transform_output"] == "default"  # a helper would not have it
        )


def seeded_copy(recipe: Any, seed: int) -> Any:
    fresh = copy.deepcopy(recipe)
    names = (name for name in fresh.get_params() if name.endswith(_SEEDS))
    fresh.set_params(**dict.fromkeys(names, seed))
    return fresh


def unfitted(model: Any) -> Any:
    """A copy that has seen no records. It keeps what a search or early stopping chose."""
    from sklearn.base import clone
    from sklearn.compose import ColumnTransformer
    from sklearn.frozen import FrozenEstimator
    from sklearn.pipeline import Pipeline

    if isinstance(model, FrozenEstimator):
        return unfitted(model.estimator)
    if hasattr(model, "best_estimator_"):
        return unfitted(model.best_estimator_)
    if isinstance(model, Pipeline):
        fresh = copy.copy(model)
        fresh.memory = None  # or the user's records would be left on disk
        fresh.steps = [
            (name, unfitted(step) if hasattr(step, "fit") else step) for name, step in model.steps
        ]
        return fresh
    if isinstance(model, ColumnTransformer) and hasattr(model, "transformers_"):
        # With the columns that its selectors found, whatever their types are now.
        parts = [part for part in model.transformers_ if part[0] != "remainder"]
        return clone(model).set_params(
            transformers=[
                (name, unfitted(part) if hasattr(part, "fit") else part, columns)
                for name, part, columns in parts
            ]
        )
    if getattr(model, "handle_unknown", None) == "error" and hasattr(model, "categories_"):
        # A shadow is asked about all records, and its own may lack a rare category.
        return clone(model).set_params(categories=list(model.categories_))
    if getattr(model, "is_categorical_", None) is not None:
        return clone(model).set_params(categorical_features=model.is_categorical_)
    fresh = adapter_of(model).unfitted()
    return _thawed(model) if fresh is None else fresh


def _thawed(model: Any) -> Any:
    """A clone keeps frozen parts as they are, so every shadow would contain the target."""
    from sklearn.base import clone
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator

    fresh = clone(model)
    for part in (fresh, *fresh.get_params().values()):
        if isinstance(part, CalibratedClassifierCV) and (
            isinstance(part.estimator, FrozenEstimator) or part.cv == "prefit"
        ):
            # One model on all records, calibrated on answers to records that it has not seen.
            part.set_params(estimator=unfitted(part.estimator), cv=_CALIBRATION_FOLDS)
            part.set_params(ensemble=False)
        elif getattr(part, "cv", None) == "prefit":  # a stack of fitted models
            part.set_params(cv=_CALIBRATION_FOLDS)
    while frozen := [it for it in fresh.get_params().items() if isinstance(it[1], FrozenEstimator)]:
        fresh.set_params(**{frozen[0][0]: unfitted(frozen[0][1])})
    return fresh
