"""How many records a scikit-learn model has seen, where it keeps a trace of that."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

# Each grows in step with the number of records. Only that of a refit tells by how much.
_TRACES: tuple[Callable[[Any], Any], ...] = (
    lambda model: model.n_samples_fit_,
    lambda model: model.shape_fit_[0],
    lambda model: model.class_count_.sum(),
    lambda model: model.tree_.n_node_samples[0],
    lambda model: np.ravel(model.estimators_)[0].tree_.n_node_samples[0],
    lambda model: model._predictors[0][0].nodes["count"][0],  # it has no public one
    lambda model: model.t_ / model.n_iter_,
)


def trace_of_size(model: Any, traces: Sequence[Callable[[Any], Any]] = _TRACES) -> float | None:
    for trace in traces:
        with suppress(Exception):  # it is of another kind
            return float(trace(model)) or None
    return None
