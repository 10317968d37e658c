"""CatBoost as a target, and what other uses of it share."""

import json
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from mia.arrays import Floats
from mia.data.modalities.encoding import as_table, is_categorical, with_text_categories
from mia.data.records import Records
from mia.data.text import STRING
from mia.errors import MiaError
from mia.runtime import progress
from mia.settings import Count, Natural, NonNegative, settings
from mia.tasks.logits import with_absent_classes
from mia.tasks.regression import moments
from mia.training.base import Curves
from mia.training.recipe import Recipe

Depth = Annotated[int, Field(ge=1, le=16)]
Rate = Annotated[float, Field(gt=0, le=1)]
_LOSSES = {
    "cross_entropy": "MultiClass",
    "binary_cross_entropy": "MultiLogloss",
    "squared_error": "MultiRMSE",
}


@settings
class Boosting(Recipe):
    iterations: Count = 300
    depth: Depth = 6
    learning_rate: Rate = 0.15
    l2_leaf_reg: NonNegative = 3.0
    random_strength: NonNegative = 1.0

    trains_on_gpu: ClassVar[bool] = False

    def _train(self, pool: Any, seed: int, options: dict[str, Any], **fit_options: Any) -> Any:
        import catboost

        model = catboost.CatBoost(
            {
                "iterations": self.iterations,
                "depth": self.depth,
                "learning_rate": self.learning_rate,
                "l2_leaf_reg": self.l2_leaf_reg,
                "random_strength": self.random_strength,
                "random_seed": seed,
                "thread_count": self.hardware.cores,
                "allow_const_label": True,
                "allow_writing_files": False,
                "logging_level": "Silent",
            }
            | options
        )
        # Off the main thread, which receives Ctrl-C. Raised in a callback, CatBoost may swallow it
        # and return the trees so far as a finished model.
        with progress.task("Trees", self.iterations) as advance, ThreadPoolExecutor(1) as worker:
            callback = _Progress(advance)
            try:
                fit_options.setdefault("callbacks", [callback])
                fitting = worker.submit(model.fit, pool, **fit_options)
                # In short waits: once CatBoost has imported polars, Ctrl-C no longer ends one.
                while not wait([fitting], timeout=0.2).done:
                    pass
                return fitting.result()
            except catboost.CatBoostError as error:
                raise MiaError(f"CatBoost could not train: {error}") from error
            finally:
                callback.go_on = False

    def load(self, folder: Path) -> "BoostedTrees":
        import catboost

        model = catboost.CatBoost().load_model(str(folder / "model.cbm"))
        layout = json.loads((folder / "layout.json").read_text())
        return BoostedTrees(model, self.hardware.cores, {}, **layout)

    def _suggest_size(self, trial: Any) -> dict[str, Any]:
        return {
            "depth": trial.suggest_int("depth", 1, 10),
            "iterations": trial.suggest_int("iterations", 1, 1000, log=True),
            "random_strength": trial.suggest_float("random_strength", 1, 10, log=True),
        }


@settings
class CatBoost(Boosting):
    search_trials: Natural = 0

    version: ClassVar[int] = 1

    def fit(self, records: Records, seed: int) -> "BoostedTrees":
        seen, labels, loss = None, records.labels, _LOSSES[records.task.loss]
        centre: Floats = np.zeros(1)
        scale: Floats = np.ones(1)
        if records.task.has_classes:
            classes, labels = np.unique(labels, return_inverse=True)
            seen, loss = classes.tolist(), loss if len(classes) > 2 else "Logloss"
        elif not records.task.has_probabilities:  # CatBoost keeps labels in single precision
            centre, scale = moments(labels)
            labels = (labels - centre) / scale
            if labels.shape[1] == 1:
                labels, loss = labels[:, 0], "RMSE"
        # Backtracking compares sums taken per thread, so the trees would depend on the core count.
        options = {"loss_function": loss, "leaf_estimation_backtracking": "No"}
        model = self._train(pool_of(records, labels), seed, options)
        curves = {"train_loss": model.get_evals_result()["learn"][loss]}
        units = None if seen else [centre.tolist(), scale.tolist()]
        return BoostedTrees(model, self.hardware.cores, curves, seen=seen, units=units)

    def suggest(self, trial: Any) -> dict[str, Any]:
        return self._suggest_size(trial) | {
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 1, log=True),
            "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 1, 10, log=True),
        }


@dataclass(frozen=True)
class BoostedTrees:
    model: Any
    threads: int
    curves: Curves
    seen: list[int] | None = None  # a classifier's classes, in the order of its outputs
    use_label: bool = False
    units: list[list[float]] | None = None  # for other tasks: each output's centre and scale

    def predict(self, records: Records) -> Floats:
        pool = pool_of(records, None, self.use_label)
        raw = self.model.predict(pool, "RawFormulaVal", thread_count=self.threads)
        return raw.reshape(len(records), -1)

    def outputs(self, records: Records) -> Floats:
        raw = self.predict(records)
        if self.units:
            return self.units[0] + raw * self.units[1]
        assert self.seen is not None
        if raw.shape[1] == 1:
            raw = np.column_stack([np.zeros(len(raw)), raw])[:, : len(self.seen)]
        return with_absent_classes(raw, self.seen, len(records.classes))

    logits = outputs

    def save(self, folder: Path) -> None:
        self.model.save_model(str(folder / "model.cbm"))
        layout = {"seen": self.seen, "use_label": self.use_label, "units": self.units}
        (folder / "layout.json").write_text(json.dumps(layout))


@dataclass
class _Progress:
    advance: progress.Advance
    go_on: bool = True

    def after_iteration(self, info: Any) -> bool:
        self.advance(1)
        return self.go_on


def pool_of(records: Records, values: np.ndarray | None, use_label: bool = False) -> Any:
    import catboost

    if not use_label and not isinstance(records.features, pd.DataFrame):
        return catboost.Pool(as_table(records.features), values)
    frame = pd.DataFrame(as_table(records.features))
    frame = frame.set_axis(range(frame.shape[1]), axis=1)
    text = [position for position, column in frame.items() if is_categorical(column)]
    for position in text:  # CatBoost takes no missing category, so it gets one of its own
        names = with_text_categories(frame[position]).astype(STRING)
        frame[position] = ("=" + names).fillna("missing").astype("category")
    if use_label:
        text.append(frame.shape[1])
        frame[frame.shape[1]] = records.labels
    return catboost.Pool(frame, values, cat_features=text)
