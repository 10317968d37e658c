"""Trained models as the lab hands them out: queried in batches, with their outputs checked."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mia.arrays import Floats
from mia.data.records import Records
from mia.errors import MiaError
from mia.lab.cache import Cache, Entry, Save
from mia.lab.ledger import Ledger
from mia.models.base import Curves
from mia.models.batches import in_batches

_CURVES, _OUTPUTS = "curves.json", "outputs.npy"


@dataclass(frozen=True)
class LabModel(ABC):
    recipe: Any

    @property
    @abstractmethod
    def is_new(self) -> bool:
        """Trained for the request that returned it, not reused."""

    @property
    @abstractmethod
    def curves(self) -> Curves: ...

    @abstractmethod
    def _outputs(self, method: str, records: Records) -> Floats: ...

    def logits(self, records: Records) -> Floats:
        """(records, classes), finite. A one-column binary output z becomes (0, z)."""
        logits = self._outputs("logits", records).reshape(len(records), -1)
        if logits.shape[1] == 1:
            logits = np.column_stack([np.zeros_like(logits), logits])
        if logits.shape[1] != len(records.classes):
            raise MiaError(
                f"{type(self.recipe).__name__} gave {logits.shape[1]} logits for "
                f"{len(records.classes)} classes. A class that training never saw keeps its column."
            )
        return logits

    def predict(self, records: Records) -> Floats:
        return self._outputs("predict", records)

    def _query(self, model: Any, method: str, records: Records) -> Floats:
        outputs = in_batches(getattr(model, method), records)
        if not np.isfinite(outputs).all():
            raise MiaError(
                f"{type(self.recipe).__name__} gave outputs that are not finite. "
                "If its training diverged, lower its learning rate."
            )
        return outputs


@dataclass(frozen=True)
class MemoryModel(LabModel):
    model: Any
    seconds: float
    fresh: bool = True

    @property
    def is_new(self) -> bool:
        return self.fresh

    @property
    def curves(self) -> Curves:
        return getattr(self.model, "curves", {})

    def _outputs(self, method: str, records: Records) -> Floats:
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
        (folder / _CURVES).write_text(json.dumps(getattr(model, "curves", {})))

    @property
    def is_new(self) -> bool:
        return self.entry.fresh

    @property
    def curves(self) -> Curves:
        return json.loads((self.entry.folder / _CURVES).read_text())

    def _outputs(self, method: str, records: Records) -> Floats:
        def compute() -> Save:
            # The weights are not kept: a pool of forests would not fit in memory.
            outputs = self._query(self.recipe.load(self.entry.folder), method, records)
            return lambda folder: np.save(folder / _OUTPUTS, outputs, allow_pickle=False)

        # By the weights' digest, so that a model trained anew never meets older outputs. The
        # recipe counts too, as the same weights answer differently under another activation.
        key = {
            "model": self.entry.digest,
            "entry": self.entry.folder.name,
            "data": records.fingerprint,
        }
        stored = self.cache.get("outputs", key, compute)
        self.ledger.note(stored)
        return np.asarray(np.load(stored.folder / _OUTPUTS, mmap_mode="r"))
