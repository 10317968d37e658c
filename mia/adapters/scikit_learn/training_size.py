"""How many records a user's model has seen, where it keeps a trace of that."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mia.adapters.predictions import last_step

# Each grows in step with the number of records. Only that of a refit tells by how much.
_TRACES: tuple[Callable[[Any], Any], ...] = (
    lambda model: model.n_samples_fit_,
    lambda model: model.shape_fit_[0],
    lambda model: model.class_count_.sum(),
    lambda model: model.tree_.n_node_samples[0],
    lambda model: np.ravel(model.estimators_)[0].tree_.n_node_samples[0],
    lambda model: model._predictors[0][0].nodes["count"][0],  # it has no public one
    lambda model: model.t_ / model.n_iter_,
    lambda model: _root_of_lightgbm(model.booster_.dump_model(num_iteration=1)),
    lambda model: _root_of_xgboost(model.get_booster()[0].get_dump(with_stats=True)),
    # CatBoost's, for two classes only.
    lambda model: model.get_leaf_weights()[: model.get_tree_leaf_counts()[0]].sum(),
)


def trace_of_size(model: Any) -> float | None:
    if hasattr(model, "get_params"):
        for trace in _TRACES:
            with suppress(Exception):  # it is of another kind
                return float(trace(last_step(model))) or None
    return None


def _root_of_lightgbm(dump: dict[str, Any]) -> int:
    return dump["tree_info"][0]["tree_structure"]["internal_count"]


def _root_of_xgboost(trees: list[str]) -> float:
    return sum(float(re.findall(r"cover=([\d.e+]+)", tree)[0]) for tree in trees)
