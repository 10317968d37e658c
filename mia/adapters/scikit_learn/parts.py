"""The estimators inside a scikit-learn model."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mia.adapters.inputs import comes_from


def last_step(model: Any) -> Any:
    """The classifier inside pipelines, searches and wrappers that hand its scores through."""
    if hasattr(model, "steps"):
        return last_step(model.steps[-1][1])
    inner = getattr(model, "best_estimator_", None)
    if inner is None and hasattr(model, "support_"):  # a selector, as RFE
        inner = getattr(model, "estimator_", None)
    return model if inner is None else last_step(inner)


def steps_of(model: Any) -> list[Any]:
    """Those that transform the records one after the other, then the one that predicts."""
    if (best := getattr(model, "best_estimator_", None)) is not None:
        return steps_of(best)
    if not hasattr(model, "steps"):
        return [model]
    *first, last = (step for _, step in model.steps)
    return [step for step in first if hasattr(step, "transform")] + steps_of(last)


def is_perceptron(part: Any) -> bool:
    return comes_from(part, "sklearn.neural_network") and hasattr(part, "coefs_")


def fitted_parts(model: Any, is_whole: Callable[[Any], bool] = lambda _: False) -> Iterator[Any]:
    """The model and all within it, at any depth, but for the insides of a part that `is_whole`."""
    seen = set[int]()

    def within(thing: Any) -> Iterator[Any]:
        if isinstance(thing, str | int | float | np.generic) or id(thing) in seen:
            return
        seen.add(id(thing))
        inner: Iterable[Any] = ()
        if isinstance(thing, list | tuple):
            inner = thing
        elif isinstance(thing, np.ndarray):
            inner = thing.flat if thing.dtype == object else ()
        elif isinstance(thing, dict):
            inner = thing.values()
        elif thing is model or comes_from(thing, "torch") or _is_estimator(thing):
            yield thing
            if not (comes_from(thing, "torch") or is_whole(thing)):
                inner = getattr(thing, "__dict__", {}).values()
        for each in inner:
            yield from within(each)

    return within(model)


def _is_estimator(thing: Any) -> bool:
    acts = hasattr(thing, "predict") or (hasattr(thing, "fit") and hasattr(thing, "transform"))
    return not isinstance(thing, type) and (acts or comes_from(thing, "sklearn"))
