"""The settings that govern how much each family of estimators leaks."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

from mia.adapters.inputs import comes_from


class Knob(NamedTuple):
    """It is searched on a logarithmic scale. Two integers make it an integer."""

    names: str  # its spellings, the usual one first
    leaky: float
    safe: float
    on_ladder: bool = True  # otherwise it only trades utility, and starts in the middle


def knobs_of(model: Any, n: int) -> tuple[dict[str, Knob], dict[str, Any]]:
    """By their names in `set_params`, for n members, with the settings that they need."""
    knobs, fixed = dict[str, Knob](), dict[str, Any]()
    for prefix, part in _parts(model):
        own, needed = _of_family(part, n)
        given = part.get_params()
        for knob in own:
            spellings = knob.names.split()
            name = next((each for each in spellings if given.get(each) is not None), spellings[0])
            knobs[prefix + name] = knob
        fixed |= {prefix + name: value for name, value in needed.items()}
    return knobs, fixed


def _parts(model: Any) -> Iterator[tuple[str, Any]]:
    yield "", model
    for name, part in model.get_params().items():
        if hasattr(part, "get_params"):
            yield f"{name}__", part


def _of_family(part: Any, n: int) -> tuple[list[Knob], dict[str, Any]]:
    given, large = part.get_params(), max(n // 20, 10)
    leaf = Knob("min_samples_leaf", 1, large)
    rate = Knob("learning_rate eta", 0.2, 0.04)
    if comes_from(part, "xgboost"):
        return [
            Knob("max_depth", 7, 2),
            Knob("min_child_weight", 1.0, large / 5),
            Knob("reg_lambda", 1.0, large),
            Knob("subsample", 0.9, 0.15),
            Knob("colsample_bytree", 0.3, 1.0, on_ladder=False),
            Knob("n_estimators", 30, 300, on_ladder=False),
            rate,
        ], {}
    if comes_from(part, "lightgbm"):
        return [
            Knob("num_leaves", 32, 3),
            Knob("min_child_samples", 5, large // 2 + 5),
            Knob("reg_lambda", 0.1, large),
            Knob("subsample", 0.9, 0.15),
            Knob("colsample_bytree", 0.3, 1.0, on_ladder=False),
            Knob("n_estimators", 30, 300, on_ladder=False),
            rate,
        ], {"subsample_freq": 1}
    if comes_from(part, "catboost"):
        return [
            Knob("depth max_depth", 6, 2),
            Knob("l2_leaf_reg reg_lambda", 3.0, large),
            Knob("iterations", 40, 400, on_ladder=False),
            rate,
        ], {}
    if not comes_from(part, "sklearn"):
        return [], {}
    if "max_bins" in given:
        return [
            Knob("max_leaf_nodes", 32, 3),
            Knob("min_samples_leaf", 10, large + 10),
            Knob("l2_regularization", 0.1, large),
            Knob("max_features", 0.2, 1.0, on_ladder=False),
            Knob("max_iter", 30, 300, on_ladder=False),
            rate,
        ], {}
    if "min_samples_leaf" in given and "subsample" in given:
        trees = Knob("n_estimators", 30, 300, on_ladder=False)
        return [Knob("max_depth", 6, 2), leaf, Knob("subsample", 0.9, 0.15), trees, rate], {}
    if "min_samples_leaf" in given and "max_samples" in given:
        return [
            Knob("min_samples_leaf", 1, large // 5),
            Knob("max_samples", 1.0, 0.05),
            Knob("max_features", 0.2, 0.9, on_ladder=False),
            Knob("n_estimators", 20, 150, on_ladder=False),
        ], {"bootstrap": True}
    if "min_samples_leaf" in given:
        return [leaf], {}
    if "hidden_layer_sizes" in given:
        return [
            Knob("alpha", 0.001, 3.0),
            Knob("max_iter", 150, 10),
            Knob("hidden_layer_sizes", 128, 12),
            Knob("learning_rate_init", 0.0005, 0.02, on_ladder=False),
        ], {}
    if "n_neighbors" in given and "weights" in given and hasattr(part, "predict"):
        return [Knob("n_neighbors", 3, large)], {"weights": "uniform"}
    if hasattr(part, "build_analyzer") and "min_df" in given:
        return [Knob("min_df", 1, max(large // 5, 3))], {}
    if isinstance(cost := given.get("C"), Real):
        return [Knob("C", min(float(cost), 100), min(float(cost), 100) / 3000)], {}
    if isinstance(penalty := given.get("alpha"), Real) and hasattr(part, "predict"):
        return [Knob("alpha", float(penalty) or 1e-4, (float(penalty) or 1e-4) * 3000)], {}
    return [], {}
