"""Fit and query models, computing only what the cache does not hold."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import platformdirs

from mia import progress
from mia.arrays import Floats
from mia.data.records import Records
from mia.errors import MiaError
from mia.lab.cache import Cache, Entry, Key, Save
from mia.models import search
from mia.models.base import Curves, Learner, StackLearner, Storable
from mia.models.batches import in_batches
from mia.models.regression import RegressionTask, Regressor
from mia.seeds import derive_seed
from mia.settings import describe

R = TypeVar("R")

_CURVES, _OUTPUTS, _CHANGES = "curves.json", "outputs.npy", "changes.json"


@dataclass(frozen=True)
class Job:
    """One model to train. Its records are gathered only if it is not in the cache."""

    name: str
    fingerprint: str
    records: Callable[[], Records]
    seed: int


@dataclass
class Ledger:
    """What a lab has done so far."""

    models_trained: int = 0  # targets and shadows
    curves: dict[str, Curves] = field(default_factory=dict)  # by the name of the model
    recipes: dict[str, Any] = field(default_factory=dict)  # as chosen by a search
    reused: list[Entry] = field(default_factory=list)

    def seconds_saved(self, since: int) -> float:
        """What the entries reused from position `since` on took when they were computed."""
        return sum({entry.folder: entry.seconds for entry in self.reused[since:]}.values())


class Lab:
    def __init__(self, cache_dir: Path | None = None) -> None:
        self._cache = Cache(cache_dir or platformdirs.user_cache_path("mia-lab"))
        self.ledger = Ledger()

    def fit(self, name: str, learner: Learner, records: Records, seed: int) -> "LabModel":
        with progress.task(f"Preparing the {name}"):
            job = Job(name, records.fingerprint, lambda: records, seed)
            return self.fit_together(learner, [job], keep=1)[0]

    def fit_together(self, learner: Learner, jobs: Sequence[Job], keep: int) -> list["LabModel"]:
        """The models of the first `keep` jobs. The others only fill the learner's stack."""

        def train() -> Sequence[Any]:
            if len(jobs) > 1 and isinstance(learner, StackLearner):
                datasets, seeds = [job.records() for job in jobs], [job.seed for job in jobs]
                return learner.fit_stack(datasets, seeds)[:keep]
            return [learner.fit(job.records(), job.seed) for job in jobs[:keep]]

        keys = {job.name: {"data": job.fingerprint, "seed": job.seed} for job in jobs[:keep]}
        models = self._stored("models", learner, keys, train)
        self.ledger.models_trained += sum(model.fresh for model in models)
        return models

    def regress(
        self, name: str, regressor: Regressor, task: RegressionTask, seed: int, trials: int
    ) -> "LabModel":
        """Fit an attack's regressor, after `trials` of search on the task's validation loss."""

        def loss(variant: Regressor, number: int) -> float:
            fitted = variant.regress(task, seed)
            return task.validation_loss(in_batches(fitted.predict, task.validation))

        data = task.fingerprint
        best = self._searched(name, regressor, data, loss, trials, seed)
        with progress.task(f"Preparing the {name}"):
            keys = {name: {"data": data, "seed": seed}}
            return self._stored("regressors", best, keys, lambda: [best.regress(task, seed)])[0]

    def tune(self, name: str, learner: Learner, records: Records, seed: int) -> Learner:
        """The learner after the search that its `search_trials` asks for, if any.

        As in the quantile attack's paper, each trial is judged by AUC on a fresh validation split.
        """
        trials = getattr(learner, "search_trials", 0)
        if not trials:
            return learner

        def loss(variant: Learner, number: int) -> float:
            return -search.validation_auc(variant, records, derive_seed(seed, number))

        settled = _changed(learner, {"search_trials": 0})
        return self._searched(name, settled, records.fingerprint, loss, trials, seed)

    def outputs(self, entry: Entry, records: Records, query: Callable[[], Floats]) -> Floats:
        def compute() -> Save:
            outputs = query()
            return lambda folder: np.save(folder / _OUTPUTS, outputs, allow_pickle=False)

        # Keyed by the weights: a model retrained elsewhere never meets its forerunner's outputs.
        key = {"model": entry.digest, "data": records.fingerprint}
        stored = self._noted(self._cache.get("outputs", key, compute))
        return np.asarray(np.load(stored.folder / _OUTPUTS, mmap_mode="r"))

    def _stored(
        self, kind: str, recipe: Any, keys: dict[str, Any], train: Callable[[], Sequence[Any]]
    ) -> list["LabModel"]:
        if (identity := _identity(recipe)) is None:
            models = [LabModel(self, recipe, None, model) for model in train()]
        else:
            entries = self._cache.get_many(
                kind,
                [identity | key for key in keys.values()],
                lambda: [partial(_save_model, model) for model in train()],
            )
            models = [LabModel(self, recipe, self._noted(entry)) for entry in entries]
        for name, model in zip(keys, models, strict=True):
            if curves := model.curves:
                self.ledger.curves[name] = curves
        return models

    def _searched(
        self,
        name: str,
        recipe: R,
        data: str,
        loss: Callable[[R, int], float],
        trials: int,
        seed: int,
    ) -> R:
        if not trials:
            return recipe

        def compute() -> Save:
            text = json.dumps(search.search(recipe, loss, trials, seed))
            return lambda folder: (folder / _CHANGES).write_text(text)

        with progress.task(f"Tuning the {name}"):
            if (identity := _identity(recipe)) is None:
                changes = search.search(recipe, loss, trials, seed)
            else:
                key = {"data": data, "trials": trials, "seed": seed, "search": search.VERSION}
                entry = self._noted(self._cache.get("searches", identity | key, compute))
                changes = json.loads((entry.folder / _CHANGES).read_text())
        best = _changed(recipe, changes)
        self.ledger.recipes[name] = describe(best)
        return best

    def _noted(self, entry: Entry) -> Entry:
        if not entry.fresh:
            self.ledger.reused.append(entry)
        return entry


class LabModel:
    """A model whose outputs are cached. Its weights are read only when outputs are missing."""

    def __init__(self, lab: Lab, recipe: Any, entry: Entry | None, model: Any = None) -> None:
        self._lab, self._recipe, self._entry, self._model = lab, recipe, entry, model

    @property
    def fresh(self) -> bool:
        return self._entry is None or self._entry.fresh

    @property
    def curves(self) -> Curves:
        if self._entry is None:
            return getattr(self._model, "curves", {})
        return json.loads((self._entry.folder / _CURVES).read_text())

    def logits(self, records: Records) -> Floats:
        """(records, classes), finite. A one-column binary output z becomes (0, z)."""
        logits = self._query("logits", records).reshape(len(records), -1)
        if logits.shape[1] == 1:
            logits = np.column_stack([np.zeros_like(logits), logits])
        if logits.shape[1] != len(records.classes):
            raise MiaError(
                f"{type(self._recipe).__name__} gave {logits.shape[1]} logits for "
                f"{len(records.classes)} classes. A class that training never saw keeps its column."
            )
        return logits

    def predict(self, records: Records) -> Floats:
        return self._query("predict", records)

    def _query(self, method: str, records: Records) -> Floats:
        def query() -> Floats:
            # Not kept in memory: a pool of forests would not fit.
            model = self._recipe.load(self._entry.folder) if self._entry else self._model
            outputs = in_batches(getattr(model, method), records)
            if not np.isfinite(outputs).all():
                raise MiaError(
                    f"{type(self._recipe).__name__} gave outputs that are not finite. "
                    "If its training diverged, lower its learning rate."
                )
            return outputs

        return self._lab.outputs(self._entry, records, query) if self._entry else query()


def _identity(recipe: Any) -> dict[str, Any] | None:
    """The recipe's part of a cache key, or None if nothing vouches for its code.

    An inherited version says nothing about the code of a subclass.
    """
    vouched = dataclasses.is_dataclass(recipe) and "version" in vars(type(recipe))
    if not vouched or not isinstance(recipe, Storable):
        return None
    return {"recipe": describe(recipe), "version": recipe.version}


def _changed(recipe: Any, changes: Key) -> Any:
    return dataclasses.replace(recipe, **changes)


def _save_model(model: Any, folder: Path) -> None:
    model.save(folder)
    (folder / _CURVES).write_text(json.dumps(getattr(model, "curves", {})))
