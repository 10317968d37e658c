"""torch modules, tensors and loaders. Only the other files here import torch."""

from typing import Any

from mia.adapters.base import Adapter, Predict
from mia.adapters.inputs import comes_from
from mia.tasks.base import Task


class TorchModule(Adapter):
    priority = 5

    @classmethod
    def accepts(cls, model: Any) -> bool:
        return comes_from(model, "torch") and callable(model)

    def predictor(self, task: Task | None) -> Predict:
        from mia.adapters.pytorch.modules import predictor

        return predictor(self.model)
