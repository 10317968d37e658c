"""The Lightning loop for small networks: the data stays on the device and is indexed there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from mia.runtime import progress
from mia.runtime.devices import prepare_device
from mia.training import loop
from mia.training.graphs import Step, replayed, set_rate
from mia.training.recipe import NetworkRecipe

_BATCHES_PER_STEP = 32  # Lightning's hooks around a step take half as long as a small batch


def optimizer_of(recipe: NetworkRecipe, module: nn.Module) -> torch.optim.Optimizer:
    kind = torch.optim.SGD if recipe.plain_sgd else torch.optim.AdamW
    return kind(
        module.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )


class StackTraining(pl.LightningModule):
    """Trains a stack, or a single network. Subclasses give the loss."""

    def __init__(self, stack: nn.Module, recipe: NetworkRecipe) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.stack = stack
        self.recipe = recipe
        self.epoch_losses: list[list[float]] = []  # per epoch, per network
        self._batch_losses: list[Tensor] = []

    def losses(self, rows: Tensor) -> Tensor:
        """Each network's mean loss on its own batch. `rows` is (networks, batch)."""
        raise NotImplementedError

    def step(self, rows: Tensor) -> Tensor:
        [optimizer] = self.trainer.optimizers
        losses = self.losses(rows)
        losses.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        return losses.detach()

    def on_train_start(self) -> None:
        self._step: Step = self.step
        if self.recipe.hardware.graphs:
            self._step = replayed(self.step, self.trainer.optimizers[0], self.device)

    def on_train_end(self) -> None:
        del self._step

    def training_step(self, batches: Tensor) -> None:
        self._batch_losses += map(self._step, batches.split(self.recipe.batch_size, dim=1))

    def on_train_epoch_end(self) -> None:
        self.epoch_losses.append(torch.stack(self._batch_losses).mean(0).tolist())
        self._batch_losses.clear()
        loop.check_finite(self.epoch_losses[-1], self.current_epoch, self.recipe.learning_rate)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return optimizer_of(self.recipe, self)

    def on_train_epoch_start(self) -> None:
        set_rate(self.trainer.optimizers[0], self.recipe.rate(self.current_epoch))

    def run(self, n_records: int, generators: Sequence[torch.Generator]) -> None:
        device = prepare_device(self.recipe.hardware)
        batches = _Batches(
            n_records, self.recipe.batch_size * _BATCHES_PER_STEP, generators, device
        )
        with progress.task("Epochs", self.recipe.epochs) as advance:
            counter = pl.callbacks.LambdaCallback(on_train_epoch_end=lambda *_: advance(1))
            loop.fit(self, batches, device, max_epochs=self.recipe.epochs, callbacks=[counter])


@dataclass(frozen=True)
class _Batches:
    """Row numbers for each step, shuffled anew in each epoch by each network's own generator."""

    n_records: int
    size: int
    generators: Sequence[torch.Generator]
    device: torch.device

    def __len__(self) -> int:
        return math.ceil(self.n_records / self.size)

    def __iter__(self) -> Iterator[Tensor]:
        orders = [torch.randperm(self.n_records, generator=each) for each in self.generators]
        yield from torch.stack(orders).to(self.device).split(self.size, dim=1)
