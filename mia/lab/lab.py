"""Fit and query models, computing only what the cache does not hold."""

import dataclasses
import json
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mia.arrays import Floats
from mia.data.batches import in_batches
from mia.data.modalities.images import ImageFiles
from mia.data.records import Records
from mia.data.split import Split
from mia.lab.cache import Cache, Key, Save
from mia.lab.features import HeadOnBackbone, embedded
from mia.lab.handles import CachedModel, LabModel, MemoryModel
from mia.lab.identity import identity_of
from mia.lab.inspection import inspected
from mia.lab.ledger import Ledger
from mia.runtime import progress
from mia.runtime.seeds import derive_seed
from mia.settings import describe
from mia.training import search
from mia.training.base import (
    Learner,
    Resumable,
    SharingLearner,
    is_trained,
    trains_stacks,
    trials_of,
)
from mia.training.regression import (
    FittedRegressor,
    OnFeatures,
    Prunable,
    Prune,
    Regressor,
    SignalData,
)

EntryKind = Literal["models", "helpers"]  # targets and shadows; an attack's or a defense's own
Options = dict[str, Any]  # further arguments of `fit` or `regress`
Train = Callable[[Options], Sequence[Any]]

_CHANGES, _ARRAY = "changes.json", "array.npy"


@dataclass(frozen=True)
class Job:
    """One model to train. Its records are gathered only if it is not in the cache."""

    name: str
    fingerprint: str
    records: Callable[[], Records]
    seed: int


@dataclass(frozen=True)
class _Search:
    changes: Key
    seconds: float


class Lab:
    def __init__(self, cache_dir: Path | None = None) -> None:
        self._cache = Cache(cache_dir)
        self._kept: dict[Hashable, MemoryModel] = {}
        self._searches: dict[str, _Search] = {}
        self._settled: dict[str, _Search] = {}
        self.ledger = Ledger()

    def in_use(self) -> AbstractContextManager[None]:
        return self._cache.in_use()

    def clock(self) -> float:
        """Seconds that stand still while this lab waits for another's work."""
        return time.perf_counter() - self._cache.seconds_waited

    def inspect(self, split: Split) -> Split:
        """Name any image that cannot be read, and learn the others' content for the keys."""
        if not isinstance(split.member.features, ImageFiles):
            return split
        whole = inspected(self._cache, Records.concatenate([split[role] for role in split.roles]))
        bounds = pairwise(accumulate((len(split[role]) for role in split.roles), initial=0))
        parts: dict[str, Any] = {
            role: whole.take(slice(*rows)) for role, rows in zip(split.roles, bounds, strict=True)
        }
        return dataclasses.replace(split, **parts)

    def fit(
        self, name: str, learner: Learner, records: Records, seed: int, kind: EntryKind = "models"
    ) -> LabModel:
        with progress.task(f"Preparing the {name}"):
            job = Job(name, records.fingerprint, lambda: records, seed)
            return self.fit_together(learner, [job], 1, kind)[0]

    def fit_together(
        self, learner: Learner, jobs: Sequence[Job], keep: int, kind: EntryKind = "models"
    ) -> list[LabModel]:
        """The models of the first `keep` jobs. The others only fill the learner's stack."""

        def train(options: Options) -> Sequence[Any]:
            if len(jobs) > 1 and trains_stacks(learner):
                datasets, seeds = [job.records() for job in jobs], [job.seed for job in jobs]
                return learner.fit_stack(datasets, seeds)[:keep]
            return [learner.fit(job.records(), job.seed, **options) for job in jobs[:keep]]

        keys: dict[str, Key] = {
            job.name: {"data": job.fingerprint, "seed": job.seed} for job in jobs[:keep]
        }
        models = self._stored(kind, learner, keys, train)
        if kind == "models" and not is_trained(learner):
            self.ledger.models_trained += sum(model.is_new for model in models)
        return models

    def fit_each(
        self, learner: SharingLearner, jobs: Sequence[Job], advance: progress.Advance
    ) -> list[LabModel]:
        slots = {(id(learner), job.fingerprint, job.seed): job for job in jobs}
        missing = {slot: job for slot, job in slots.items() if slot not in self._kept}
        self.ledger.used += [(slot, self._kept[slot].seconds) for slot in slots.keys() - missing]
        advance(len(slots) - len(missing))
        start, new = time.perf_counter(), missing.values()
        models = learner.fit_each((job.records() for job in new), [j.seed for j in new], advance)
        for slot, model in zip(missing, models, strict=True):
            self._kept[slot] = MemoryModel(learner, model, (time.perf_counter() - start) / len(new))
        self.ledger.models_trained += len(new)
        return [self._kept[slot] for slot in slots]

    def regress(
        self,
        name: str,
        regressor: Regressor | OnFeatures,
        signals: SignalData,
        seed: int,
        trials: int,
    ) -> FittedRegressor:
        """Fit an attack's regressor, after `trials` of search on the signals's validation loss."""
        if isinstance(regressor, OnFeatures):
            return self._regress_on_features(name, regressor, signals, seed, trials)

        def loss(variant: Regressor, number: int, prune: Prune) -> float:
            if isinstance(variant, Prunable):
                fitted = variant.trial(signals, seed, prune)
            else:
                fitted = variant.regress(signals, seed)
            return signals.validation_loss(in_batches(fitted.predict, signals.validation))

        data = signals.fingerprint
        best = self._searched(name, regressor, data, loss, trials, seed)
        with progress.task(f"Preparing the {name}"):
            keys: dict[str, Key] = {name: {"data": data, "seed": seed}}
            return self._stored(
                "regressors", best, keys, lambda options: [best.regress(signals, seed, **options)]
            )[0]

    def _regress_on_features(
        self, name: str, regressor: OnFeatures, signals: SignalData, seed: int, trials: int
    ) -> FittedRegressor:
        with progress.task("Computing the backbone's features"):
            backbone = self.backbone(regressor.backbone)
            train, validation = (
                embedded(backbone, part) for part in (signals.train, signals.validation)
            )
        on_features = dataclasses.replace(signals, train=train, validation=validation)
        return HeadOnBackbone(
            backbone, self.regress(name, regressor.head, on_features, seed, trials)
        )

    def backbone(self, recipe: Any) -> LabModel:
        """A pretrained network, whose `predict` gives the features of images."""
        return self._stored("backbones", recipe, {"": {}}, lambda _: [recipe.pretrained()])[0]

    def remember(self, fingerprint: str, compute: Callable[[], Floats]) -> Floats:
        """An attack's own array. The fingerprint must cover all that it is computed from."""

        def save() -> Save:
            array = compute()
            return lambda folder: np.save(folder / _ARRAY, array, allow_pickle=False)

        entry = self._cache.get("arrays", {"inputs": fingerprint}, save)
        self.ledger.note(entry)
        return np.load(entry.folder / _ARRAY)

    def tune(self, name: str, learner: Learner, records: Records, seed: int) -> Learner:
        """The learner after the search that its `search_trials` asks for, if any.

        As in the quantile attack's paper, each trial is judged on a fresh validation split.
        """
        trials = trials_of(learner)
        if not trials:
            return learner

        def loss(variant: Learner, number: int, prune: Prune) -> float:
            return -search.validation_merit(variant, records, derive_seed(seed, number))

        settled = _changed(learner, {"search_trials": 0})
        return self._searched(name, settled, records.fingerprint, loss, trials, seed)

    def settle_searches(self) -> None:
        """From now on, a search like one so far gives that one's result, whatever its records."""
        self._settled = dict(self._searches)
        self.ledger.curves.clear()

    def _stored(self, kind: str, recipe: Any, keys: dict[str, Key], train: Train) -> list[LabModel]:
        """One model per key, by name. `train` gives all of them."""
        models: list[LabModel]
        if (identity := identity_of(recipe)) is None:
            models = self._in_memory(recipe, list(keys.values()), train)
        else:
            full_keys = [identity | key for key in keys.values()]
            options: Options = {}
            if isinstance(recipe, Resumable) and len(keys) == 1:
                options["checkpoint"] = self._cache.checkpoint(kind, full_keys[0])
            entries = self._cache.get_many(
                kind, full_keys, lambda: [partial(CachedModel.save, m) for m in train(options)]
            )
            models = [CachedModel(recipe, entry, self._cache, self.ledger) for entry in entries]
            self.ledger.note(*entries)
        for name, model in zip(keys, models, strict=True):
            if curves := model.curves:
                self.ledger.curves[name] = curves
        return models

    def _in_memory(self, recipe: Any, keys: Sequence[Key], train: Train) -> list[LabModel]:
        """Models that cannot be cached are still shared by the attacks of one run."""
        # A kept model holds on to its recipe, so the recipe's id is not given to another.
        slots = [(id(recipe), *key.values()) for key in keys]
        if all(slot in self._kept for slot in slots):
            kept = [self._kept[slot] for slot in slots]
            self.ledger.used.append((slots[0], kept[0].seconds))
            return [dataclasses.replace(model, fresh=False) for model in kept]
        start = time.perf_counter()
        trained = train({})
        seconds = time.perf_counter() - start
        for slot, model in zip(slots, trained, strict=True):
            self._kept[slot] = MemoryModel(recipe, model, seconds)
        return [self._kept[slot] for slot in slots]

    def _searched[R](
        self,
        name: str,
        recipe: R,
        data: str,
        loss: search.Loss[R],
        trials: int,
        seed: int,
    ) -> R:
        if not trials:
            return recipe

        slot = json.dumps([name, describe(recipe), trials])  # an attack may have several
        if found := self._settled.get(slot):
            self.ledger.used.append((slot, found.seconds))
        else:
            with progress.task(f"Tuning the {name}"):
                found = self._searches[slot] = self._search(recipe, data, loss, trials, seed)
        best = _changed(recipe, found.changes)
        self.ledger.recipes[name] = describe(best)
        return best

    def _search[R](
        self, recipe: R, data: str, loss: search.Loss[R], trials: int, seed: int
    ) -> _Search:
        if (identity := identity_of(recipe)) is None:
            start = time.perf_counter()
            changes = search.search(recipe, loss, trials, seed)
            return _Search(changes, time.perf_counter() - start)
        key = identity | {"data": data, "trials": trials, "seed": seed, "search": search.VERSION}

        def compute() -> Save:
            journal = self._cache.checkpoint("searches", key)
            text = json.dumps(search.search(recipe, loss, trials, seed, journal))
            return lambda folder: (folder / _CHANGES).write_text(text)

        entry = self._cache.get("searches", key, compute)
        self.ledger.note(entry)
        return _Search(json.loads((entry.folder / _CHANGES).read_text()), entry.seconds)


def _changed(recipe: Any, changes: Key) -> Any:
    return dataclasses.replace(recipe, **changes)
