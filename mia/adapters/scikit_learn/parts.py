"""The estimators inside a scikit-learn model."""

from collections.abc import Iterator
from typing import Any


def last_step(model: Any) -> Any:
    """The classifier inside pipelines, searches and wrappers that hand its scores through."""
    if hasattr(model, "steps"):
        return last_step(model.steps[-1][1])
    inner = getattr(model, "best_estimator_", None)
    if inner is None and hasattr(model, "support_"):  # a selector, as RFE
        inner = getattr(model, "estimator_", None)
    return model if inner is None else last_step(inner)


def fitted_parts(model: Any) -> Iterator[Any]:
    yield model
    own = getattr(model, "__dict__", {})
    parts = [
        entry[1]
        for key in ("steps", "transformers_", "transformer_list")
        for entry in own.get(key, [])
    ]
    parts += [own[key] for key in ("best_estimator_", "estimator_", "estimator") if key in own]
    for part in parts:
        yield from fitted_parts(part)
