"""LightGBM's estimators, and its native boosters."""

import copy
import re
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mia.adapters.boosters import task_of_objective, with_categories
from mia.adapters.inputs import Inputs, comes_from
from mia.adapters.leaves import Leaves
from mia.adapters.scikit_learn import Estimator
from mia.adapters.scikit_learn.training_size import trace_of_size
from mia.tasks.base import OutputKind, Task

# Its spellings of the number of rounds, and of stopping before it.
_LIGHTGBM_ROUNDS = (
    "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds",
    "nrounds", "num_boost_round", "max_iter", "early_stopping_round", "early_stopping_rounds",
    "early_stopping", "n_iter_no_change",
)  # fmt: skip


class Lightgbm(Estimator):
    priority = 3
    margin_options: ClassVar[dict[str, Any]] = {"raw_score": True}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return comes_from(model, "lightgbm")

    def task(self, kind: OutputKind) -> Task | None:
        if hasattr(self.model, "dump_model"):  # a native booster
            return task_of_objective(self.model.dump_model(num_iteration=1).get("objective"))
        return super().task(kind)

    def unfitted(self) -> Any:
        model = self.model
        given = {
            name: it for name, it in model.get_params().items() if name not in _LIGHTGBM_ROUNDS
        }
        rounds = model.best_iteration_ or model.n_iter_
        return type(model)(**copy.deepcopy(given) | {"n_estimators": rounds})

    def training_size(self) -> float | None:
        return trace_of_size(self.model, [_count_at_root])

    def leaf_reader(self) -> Callable[[Any], Leaves] | None:
        booster = getattr(self.model, "_Booster", self.model)

        def read(batch: Any) -> Leaves:
            lines = re.findall(r"^leaf_count=(.*)$", booster.model_to_string(), re.MULTILINE)
            counts = [np.array(line.split() or [0], float) for line in lines]
            return Leaves.of(booster.predict(batch, pred_leaf=True), counts)

        return read if hasattr(booster, "model_to_string") else None

    def from_file(self, frame: pd.DataFrame) -> Inputs:
        return super().from_file(with_categories(frame))


def _count_at_root(model: Any) -> int:
    [first, *_] = model.booster_.dump_model(num_iteration=1)["tree_info"]
    return first["tree_structure"]["internal_count"]
