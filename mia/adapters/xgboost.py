"""XGBoost's estimators, and its native boosters."""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from mia.adapters.base import Predict
from mia.adapters.boosters import task_of_objective, with_categories
from mia.adapters.inputs import Inputs, comes_from
from mia.adapters.leaves import Leaves
from mia.adapters.scikit_learn import Estimator
from mia.adapters.scikit_learn.training_size import trace_of_size
from mia.arrays import Floats
from mia.tasks.base import OutputKind, Task
from mia.tasks.classification import Classification


class Xgboost(Estimator):
    priority = 3
    margin_options: ClassVar[dict[str, Any]] = {"output_margin": True}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return comes_from(model, "xgboost")

    def unfitted(self) -> Any:
        from sklearn.base import clone

        fresh = clone(self.model).set_params(early_stopping_rounds=None)
        if hasattr(self.model, "best_iteration"):
            fresh.set_params(n_estimators=self.model.best_iteration + 1, callbacks=None)
        return fresh

    def training_size(self) -> float | None:
        return trace_of_size(self.model, [_cover_of_roots])

    def leaf_reader(self) -> Callable[[Any], Leaves] | None:
        booster = getattr(self.model, "_Booster", self.model)
        if not hasattr(booster, "save_config") or '"gblinear"' in booster.save_config():
            return None
        return partial(_leaves, booster, getattr(self.model, "missing", np.nan))

    def from_file(self, frame: pd.DataFrame) -> Inputs:
        return super().from_file(with_categories(frame))


class XgboostBooster(Xgboost):
    priority = 4

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return super().accepts(model) and hasattr(model, "inplace_predict")

    def task(self, kind: OutputKind) -> Task | None:
        learner = json.loads(self.model.save_config())["learner"]
        objective = learner["objective"]["name"]
        if int(learner["learner_model_param"]["num_class"]) > 1:
            return Classification()
        # It keeps its default where it was given an objective of the user's own.
        return (
            None
            if (objective, kind) == ("reg:squarederror", "logits")
            else task_of_objective(objective)
        )

    def predictor(self, task: Task | None) -> Predict:
        return self._at_best_round("value" if task and not task.has_probabilities else "margin")

    def exact_logits(self) -> Predict:
        return self._at_best_round("margin")

    def _at_best_round(self, what: str) -> Predict:
        """With early stopping it also holds the rounds after the best."""
        rounds = 0, int(self.model.attr("best_iteration") or -1) + 1
        return lambda batch: self.model.inplace_predict(
            batch, iteration_range=rounds, predict_type=what
        )


def _cover_of_roots(model: Any) -> float:
    trees = model.get_booster()[0].get_dump(with_stats=True)
    return sum(float(re.findall(r"cover=([\d.e+]+)", tree)[0]) for tree in trees)


def _leaves(booster: Any, missing: float, batch: Any) -> Leaves:
    """A leaf's count is of the loss's curvature, which the trees before it decide."""
    import xgboost

    learner = json.loads(booster.save_raw("json"))["learner"]
    forest = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
    data = xgboost.DMatrix(batch, missing=missing, enable_categorical=True)
    leaves = Leaves.of(
        booster.predict(data, pred_leaf=True, validate_features=False),
        [np.array(tree["sum_hessian"]) for tree in forest["trees"]],
    )
    objective = learner["objective"]["name"]
    if not (is_softmax := objective.startswith("multi:")) and "logi" not in objective:
        return leaves
    margins = booster.predict(data, output_margin=True, validate_features=False)
    margins = margins.reshape(len(margins), -1)
    for first, end in reversed([*pairwise(forest["iteration_indptr"])]):
        outputs = forest["tree_info"][first:end]
        for at, output in enumerate(outputs, first):
            values = np.array(forest["trees"][at]["split_conditions"])
            margins[:, output] -= values[leaves.reached[:, at]]
        p = special.softmax(margins, 1) if is_softmax else special.expit(margins)
        leaves.weights[:, first:end] = p[:, outputs]
    if is_softmax and not _counts_variances(forest, p[0]):
        return leaves._replace(classes=np.array(forest["tree_info"]))
    return leaves._replace(weights=leaves.weights * (1 - leaves.weights))


def _counts_variances(forest: dict[str, Any], first_guess: Floats) -> bool:
    """A softmax's curvature is 2p(1 - p) before XGBoost 3.5, and |p - y| from then on.

    A loaded file does not say which release trained it. In the first round all records have the
    same p, so the older counts are whole multiples of one number.
    """
    first_round = slice(forest["iteration_indptr"][1])
    p = first_guess[forest["tree_info"][first_round]]
    multiples = np.concatenate(
        [
            np.array(tree["sum_hessian"]) / (2 * own * (1 - own))
            for tree, own in zip(forest["trees"][first_round], p, strict=True)
        ]
    )
    return not np.allclose(p, 0.5) and np.allclose(multiples, multiples.round(), 1e-5, 0.01)
