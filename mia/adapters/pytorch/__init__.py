"""torch modules, tensors and loaders. Only the other files here import torch."""

from contextlib import AbstractContextManager
from typing import Any

from mia.adapters.base import Adapter, Feed, Predict
from mia.adapters.inputs import comes_from
from mia.tasks.base import Task
from mia.training.weights import Opened

_ZOOS = ("timm", "torchvision.models", "transformers", "peft")


class TorchModule(Adapter):
    priority = 5

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return comes_from(model, "torch") and callable(model)

    def predictor(self, task: Task | None) -> Predict:
        from mia.adapters.pytorch.modules import predictor

        return predictor(self.model)

    def unread(self) -> str | None:
        return None if self.is_network() else super().unread()

    def is_network(self) -> bool:
        return hasattr(self.model, "named_parameters")

    def opened(self, feed: Feed, base: Any) -> AbstractContextManager[Opened]:
        from mia.adapters.pytorch.opening import opened

        return opened(self.model, feed, base)

    def may_be_tuned(self) -> bool:
        parts = self.model.modules() if self.is_network() else ()
        return any(comes_from(part, library) for part in parts for library in _ZOOS)
