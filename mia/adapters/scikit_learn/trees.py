"""The leaves of scikit-learn's trees, forests and boosting."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mia.adapters.inputs import comes_from
from mia.adapters.leaves import Leaves


def leaf_reader(model: Any) -> Callable[[Any], Leaves] | None:
    if getattr(model, "_predictors", None):
        return partial(_of_histogram_boosting, model)
    if not (comes_from(model, "sklearn") and hasattr(type(model), "apply")):
        return None
    own = vars(model).get("estimators_", [model])
    trees = own.ravel() if isinstance(own, np.ndarray) else own
    if not (len(trees) and all("tree_" in vars(tree) for tree in trees)):
        return None
    counts = [tree.tree_.n_node_samples for tree in trees]
    return lambda batch: Leaves.of(model.apply(batch), counts)


def _of_histogram_boosting(model: Any, batch: Any) -> Leaves:
    """It does not say which leaf a record reaches, but each round adds that leaf's value."""
    before, reached, counts = model._baseline_prediction, [], []
    for trees, after in zip(model._predictors, model._staged_raw_predict(batch), strict=True):
        for tree, added in zip(trees, (after - before).T, strict=True):
            leaves = tree.nodes[tree.nodes["is_leaf"] == 1]
            # Leaves of one value cannot be told apart, and count as one.
            values, which = np.unique(leaves["value"].round(12), return_inverse=True)
            reached.append(np.searchsorted((values[1:] + values[:-1]) / 2, added))
            counts.append(np.bincount(which, leaves["count"]))
        before = after
    return Leaves.of(np.column_stack(reached), counts)
