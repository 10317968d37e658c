"""CatBoost's models, and its .cbm files."""

import copy
import functools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mia.adapters.boosters import task_of_objective
from mia.adapters.inputs import comes_from
from mia.adapters.leaves import Leaves
from mia.adapters.scikit_learn import NOT_FITTED, Estimator
from mia.adapters.scikit_learn.training_size import trace_of_size
from mia.errors import InputError
from mia.tasks.base import OutputKind, Task

# Its spellings of the number of rounds, and of stopping before it.
_CATBOOST_ROUNDS = (
    "n_estimators", "num_boost_round", "num_trees", "eta", "early_stopping_rounds", "od_type",
    "od_wait", "od_pval", "use_best_model", "best_model_min_trees",
)  # fmt: skip
_CATBOOST_OUTPUT = ("verbose", "verbose_eval", "silent", "random_state", "save_snapshot")


class Catboost(Estimator):
    priority = 3
    suffixes = (".cbm",)
    margin_options: ClassVar[dict[str, Any]] = {"prediction_type": "RawFormulaVal"}

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return comes_from(model, "catboost")

    @classmethod
    def load(cls, file: Path, run_code: bool) -> Any:
        import catboost

        task = cls(catboost.CatBoost().load_model(str(file))).task("auto")
        regresses = task and not task.has_probabilities
        return (
            catboost.CatBoostRegressor if regresses else catboost.CatBoostClassifier
        )().load_model(str(file))

    def task(self, kind: OutputKind) -> Task | None:
        if not self.model.is_fitted():
            raise InputError(NOT_FITTED)
        return task_of_objective(self.model.get_all_params()["loss_function"])

    def unfitted(self) -> Any:
        """It may have learnt its text columns in `fit`, and by default it prints and writes files.

        Its default learning rate depends on the number of rounds that it was first given.
        """
        model, dropped = self.model, _CATBOOST_ROUNDS + _CATBOOST_OUTPUT
        given = {name: value for name, value in model.get_params().items() if name not in dropped}
        given |= {"iterations": model.tree_count_, "learning_rate": model.learning_rate_}
        given |= {"logging_level": "Silent", "allow_writing_files": False, "random_seed": 0}
        given |= {"cat_features": model.get_cat_feature_indices() or None}
        given |= {"text_features": model.get_text_feature_indices() or None}
        return type(model)(**copy.deepcopy(given))

    def training_size(self) -> float | None:
        """For one output only."""
        return trace_of_size(
            self.model, [lambda it: it.get_leaf_weights()[: it.get_tree_leaf_counts()[0]].sum()]
        )

    def leaf_reader(self) -> Callable[[Any], Leaves] | None:
        if not (model := self.model).is_fitted():
            return None

        counts = functools.cache(lambda: _counts_of(model))
        return lambda batch: Leaves.of(model.calc_leaf_indexes(batch), counts())

    def own_text_inputs(self) -> set[str]:
        return {self.model.feature_names_[at] for at in self.model.get_cat_feature_indices()}


def _counts_of(model: Any) -> list[Any]:
    if len(model.get_leaf_values()) == (ends := np.cumsum(model.get_tree_leaf_counts()))[-1]:
        return np.split(model.get_leaf_weights(), ends)
    with tempfile.TemporaryDirectory() as folder:  # that method fails for several outputs
        model.save_model(str(file := Path(folder, "model.json")), format="json")
        return [tree["leaf_weights"] for tree in json.loads(file.read_bytes())["oblivious_trees"]]
