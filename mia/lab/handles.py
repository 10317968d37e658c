"""Trained models as the lab hands them out: queried in batches, with their outputs checked."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import special

from mia.arrays import Floats, Ints
from mia.data.batches import in_batches, in_equal_batches
from mia.data.noise import Noise
from mia.data.records import Records, digest
from mia.errors import InputError, MiaError
from mia.lab import reduced
from mia.lab.cache import Cache, Entry, Save
from mia.lab.ledger import Ledger
from mia.tasks.base import Signal
from mia.tasks.tokens import Tokens
from mia.training.base import Curves, Model, asker_of, curves_of
from mia.training.weights import KeepsTraces, Openable, Weights

_CURVES, _OUTPUTS = "curves.json", "outputs.npy"
_KINDS = {
    "reduced_logits": "reduced_outputs",
    "steady_logits": "steady_outputs",
    "tokens": "tokens",
    "paired_tokens": "paired_tokens",
}
_LOGITS_PER_BLOCK, _LOGITS_PER_QUERY = 1 << 17, 1 << 24

Method = Literal[
    "logits",
    "passing_logits",
    "reduced_logits",
    "steady_logits",
    "predict",
    "tokens",
    "paired_tokens",
]


@dataclass(frozen=True)
class LabModel(ABC):
    recipe: Any
    # A language model is asked together with its base, once for all attacks.
    beside_base: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def is_new(self) -> bool:
        """Trained for the request that returned it, not reused."""

    @property
    @abstractmethod
    def curves(self) -> Curves: ...

    @abstractmethod
    def _outputs(self, method: Method, records: Records) -> Floats: ...

    def outputs(self, records: Records) -> Floats:
        """One finite column for each of the records' `classes`: logits, or predicted values."""
        if records.task.has_tokens:
            tokens = self.tokens(records)
            return tokens.mean(tokens["log_p"])[:, None]
        return self._per_class(self._outputs("logits", records), records)

    def passing_outputs(self, records: Records) -> Floats:
        """For a caller that keeps only what it derives. Very many logits are not cached then."""
        if reduced.is_reducible(records) and reduced.is_large(records):
            return self._per_class(self._outputs("passing_logits", records), records)
        return self.outputs(records)

    def tokens(self, records: Records) -> Tokens:
        """A language model's answers."""
        return Tokens(self._outputs("paired_tokens" if self.beside_base else "tokens", records))

    def weights(self) -> Weights:
        raise InputError("The target's weights are not at hand. Choose an attack that only asks.")

    def logits(self, records: Records) -> Floats:
        """A classifier's outputs. A one-column binary output z becomes (0, z)."""
        return self.outputs(records)

    def predict(self, records: Records) -> Floats:
        return self._outputs("predict", records)

    def probabilities(self, records: Records) -> Floats:
        return special.softmax(self.logits(records).astype(np.float64), axis=1)

    def votes(self, records: Records, noise: Noise) -> Ints:
        """How many noisy copies of each record get each class. The copies are never stored."""
        return noise.votes(self.asker(), records)

    def asker(self) -> Callable[[Records], Floats]:
        """For many queries whose logits are not worth keeping."""
        return self.logits

    def steady_logits(self, records: Records) -> Floats:
        """Logits that do not depend, to the last bit, on which other records are asked for."""
        return self._per_class(self._outputs("steady_logits", records), records)

    def reduced_logits(self, records: Records) -> Floats:
        return self._outputs("reduced_logits", records)

    def _query(self, model: Any, method: Method, records: Records) -> Floats:
        def query(batch: Records) -> Floats:
            if method in ("tokens", "paired_tokens"):
                return model.tokens(batch, method == "paired_tokens").values
            ask = model.predict if method == "predict" else asker_of(model)
            steady = method == "steady_logits"
            outputs = in_equal_batches(ask, batch) if steady else np.asarray(ask(batch))
            if not np.isfinite(outputs).all():
                raise MiaError(
                    f"{type(self.recipe).__name__} gave outputs that are not finite. "
                    "If its training diverged, lower its learning rate."
                )
            if method == "reduced_logits":
                return reduced.reduce(self._per_class(outputs, batch), batch.labels)
            return outputs

        return in_batches(query, records)

    def _per_class(self, outputs: Floats, records: Records) -> Floats:
        logits = records.task.shaped(outputs.reshape(len(records), -1))
        if logits.shape[1] != len(records.classes):
            raise MiaError(
                f"{type(self.recipe).__name__} gave {logits.shape[1]} outputs for "
                f"{len(records.classes)} classes or labels. A class that training never saw keeps "
                "its column."
            )
        return logits


def signal_of(model: Model, records: Records, signal: Signal) -> np.ndarray:
    """`signal(outputs, labels)` in bounded memory. No value depends on the number of records."""
    n_classes, is_reducible = len(records.classes), reduced.is_reducible(records)
    if is_reducible and isinstance(model, LabModel) and reduced.keeps(signal, n_classes):
        if reduced.is_large(records):
            short = _blocks(model.reduced_logits(records), records)
        else:  # stored whole, but reduced here, so that it rounds as in a large query
            whole = _blocks(model.logits(records), records)
            short = ((reduced.reduce(block, labels), labels) for block, labels in whole)
        blocks = ((reduced.expand(block, labels, n_classes), labels) for block, labels in short)
    else:
        parts = _parts(records) if is_reducible else [records]
        blocks = (block for part in parts for block in _blocks(asker_of(model)(part), part))
    # Copied, since a signal that is a view would keep its query's logits in memory.
    return np.concatenate([np.array(signal(block, labels)) for block, labels in blocks])


def _parts(records: Records) -> Iterator[Records]:
    """Queries whose whole logits fit in memory."""
    step = max(_LOGITS_PER_QUERY // len(records.classes), 1)
    if len(records) <= step:
        yield records
    else:
        yield from (records.take(slice(at, at + step)) for at in range(0, len(records), step))


def _blocks(outputs: Floats, records: Records) -> Iterator[tuple[Floats, Ints]]:
    """Outputs with their labels, so few at a time that a signal's temporary arrays are small."""
    step = max(_LOGITS_PER_BLOCK // len(records.classes), 1)
    cuts = range(step, len(records), step)
    return zip(np.split(outputs, cuts), np.split(records.labels, cuts), strict=True)


@dataclass(frozen=True)
class MemoryModel(LabModel):
    model: Any
    seconds: float
    fresh: bool = True
    key: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)
    _votes: dict[tuple[str, str], Ints] = field(default_factory=dict, compare=False, repr=False)

    def votes(self, records: Records, noise: Noise) -> Ints:
        if (
            key := (digest(records.fingerprint, records.ids), noise.fingerprint)
        ) not in self._votes:
            self._votes[key] = super().votes(records, noise)
        return self._votes[key]

    def tokens(self, records: Records) -> Tokens:
        """Saved log-probabilities have only some of the columns."""
        return self.model.tokens(records, self.beside_base)

    def weights(self) -> Weights:
        if not isinstance(self.model, Openable):
            return super().weights()
        traces = self.model.traces if isinstance(self.model, KeepsTraces) else None
        return Weights(self.key, self.model.opened, traces)

    @property
    def is_new(self) -> bool:
        return self.fresh

    @property
    def curves(self) -> Curves:
        return curves_of(self.model)

    def _outputs(self, method: Method, records: Records) -> Floats:
        return self._query(self.model, method, records)


@dataclass(frozen=True)
class CachedModel(LabModel):
    """Its outputs are cached too, and its weights are read only when those are missing."""

    entry: Entry
    cache: Cache
    ledger: Ledger

    @staticmethod
    def save(model: Any, folder: Path) -> None:
        model.save(folder)
        (folder / _CURVES).write_text(json.dumps(curves_of(model)))

    def weights(self) -> Weights:
        key = f"{self.entry.digest} {self.entry.folder.name}"
        return Weights(key, lambda: self.recipe.load(self.entry.folder).opened())

    @property
    def is_new(self) -> bool:
        return self.entry.fresh

    @property
    def curves(self) -> Curves:
        return json.loads((self.entry.folder / _CURVES).read_text())

    def _outputs(self, method: Method, records: Records) -> Floats:
        if method == "passing_logits":
            return self._query(self.recipe.load(self.entry.folder), method, records)

        # The weights are not kept: a pool of forests would not fit in memory.
        return self._kept(
            _KINDS.get(method, "outputs"),
            records.fingerprint,
            lambda: self._query(self.recipe.load(self.entry.folder), method, records),
        )

    def votes(self, records: Records, noise: Noise) -> Ints:
        data = digest(records.fingerprint, noise.fingerprint)
        return self._kept("outputs", data, partial(super().votes, records, noise))

    def asker(self) -> Callable[[Records], Floats]:
        return MemoryModel(self.recipe, self.recipe.load(self.entry.folder), 0).logits

    def _kept(self, kind: str, data: str, query: Callable[[], np.ndarray]) -> np.ndarray:
        def compute() -> Save:
            outputs = query()
            return lambda folder: np.save(folder / _OUTPUTS, outputs, allow_pickle=False)

        # By the weights' digest, so that a model trained anew never meets older outputs. The
        # recipe counts too, as the same weights answer differently under another activation.
        key = {"model": self.entry.digest, "entry": self.entry.folder.name, "data": data}
        stored = self.cache.get(kind, key, compute)
        self.ledger.note(stored)
        return np.asarray(np.load(stored.folder / _OUTPUTS, mmap_mode="r"))
