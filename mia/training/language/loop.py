"""The Lightning loop that tunes a network on text."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from mia.arrays import Ints
from mia.runtime import progress
from mia.runtime.devices import prepare_device, seeded, uses_bfloat16
from mia.training import loop
from mia.training.base import Curves
from mia.training.graphs import set_rate
from mia.training.language.recipe import TuningRecipe


class Lesson(NamedTuple):
    """A network with its training records."""

    recipe: TuningRecipe
    network: nn.Module
    n_records: int
    # The mean loss of some records. It has been through `backward`, in as many parts as need be.
    learn: Callable[[Ints], Tensor]

    @property
    def weights(self) -> list[nn.Parameter]:
        return [weight for weight in self.network.parameters() if weight.requires_grad]

    def optimizer(self) -> torch.optim.Optimizer:
        decay = self.recipe.weight_decay
        return torch.optim.AdamW(
            self.weights, self.recipe.learning_rate, weight_decay=decay, fused=True
        )


Teach = Callable[[Lesson, int], Curves]  # with a seed


def teach(lesson: Lesson, seed: int, after_epoch: Callable[[], None] = lambda: None) -> Curves:
    recipe, device = lesson.recipe, prepare_device(lesson.recipe.hardware)
    tuning = _Tuning(lesson, seed, after_epoch)
    total = recipe.epochs * tuning.steps
    with progress.task("Training steps", total) as tuning.advance, seeded(seed):
        loop.fit(tuning.train(), range(tuning.steps), device, max_epochs=recipe.epochs)
    return tuning.curves


class _Tuning(pl.LightningModule):
    advance: progress.Advance

    def __init__(self, lesson: Lesson, seed: int, after_epoch: Callable[[], None]) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self._lesson, self._after_epoch = lesson.network, lesson, after_epoch
        self.steps = math.ceil(lesson.n_records / lesson.recipe.batch_size)
        self.curves: Curves = {"train_loss": []}
        self._rng = np.random.default_rng(seed)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._lesson.optimizer()

    def on_train_epoch_start(self) -> None:
        self._order, self._losses = self._rng.permutation(self._lesson.n_records), list[Tensor]()

    def training_step(self, step: int) -> None:
        recipe, size = self._lesson.recipe, self._lesson.recipe.batch_size
        optimizer: Any = self.trainer.optimizers[0]
        set_rate(optimizer, recipe.rate(self.current_epoch * self.steps + step, self.steps))
        is_mixed = self.device.type == "cuda" and uses_bfloat16(recipe.hardware, self.device)
        with torch.autocast(self.device.type, torch.bfloat16, is_mixed, cache_enabled=False):
            self._losses.append(self._lesson.learn(self._order[step * size :][:size]))
        nn.utils.clip_grad_norm_(self._lesson.weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        self.advance(1)

    def on_train_epoch_end(self) -> None:
        loss = float(torch.stack(self._losses).mean())
        loop.check_finite([loss], self.current_epoch, self._lesson.recipe.learning_rate)
        self.curves["train_loss"].append(loss)
        self._after_epoch()
