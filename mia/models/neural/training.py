"""The Lightning loop for small networks: the data stays on the device and is indexed there."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor

from mia import progress
from mia.errors import InputError, MiaError
from mia.models.hardware import Hardware
from mia.models.neural.stack import MlpStack

if TYPE_CHECKING:
    from mia.models.mlp import _Network

_DEFAULT_THREADS = torch.get_num_threads()


def prepare_device(hardware: Hardware) -> torch.device:
    torch.set_num_threads(hardware.threads or _DEFAULT_THREADS)
    if hardware.accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if hardware.accelerator == "gpu":
        raise InputError("trainer=gpu, but torch finds no CUDA device. Use trainer=auto.")
    return torch.device("cpu")


class StackTraining(pl.LightningModule):
    """Trains a stack with AdamW. Subclasses give the loss."""

    def __init__(self, stack: MlpStack, recipe: "_Network") -> None:
        super().__init__()
        self.stack = stack
        self.recipe = recipe
        self.epoch_losses: list[list[float]] = []  # per epoch, per network
        self._batch_losses: list[Tensor] = []

    def losses(self, rows: Tensor) -> Tensor:
        """Each network's mean loss on its own batch. `rows` is (networks, batch)."""
        raise NotImplementedError

    def training_step(self, rows: Tensor) -> Tensor:
        losses = self.losses(rows)
        self._batch_losses.append(losses.detach())
        return losses.sum()

    def on_train_epoch_end(self) -> None:
        self.epoch_losses.append(torch.stack(self._batch_losses).mean(0).tolist())
        self._batch_losses.clear()
        if not all(map(math.isfinite, self.epoch_losses[-1])):
            raise MiaError(
                f"Training diverged in epoch {self.current_epoch + 1}. "
                f"Lower learning_rate from {self.recipe.learning_rate:g}."
            )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.parameters(),
            self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay,
            fused=True,
        )

    def run(self, n_records: int, generators: Sequence[torch.Generator]) -> None:
        device = prepare_device(self.recipe.hardware)
        for name in ("pytorch_lightning", "lightning_fabric"):
            logging.getLogger(name).setLevel(logging.ERROR)
        with progress.task("Epochs", self.recipe.epochs) as advance, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning")
            trainer = pl.Trainer(
                accelerator=device.type,
                devices=1,
                max_epochs=self.recipe.epochs,
                barebones=True,
                callbacks=[pl.callbacks.LambdaCallback(on_train_epoch_end=lambda *_: advance(1))],
                plugins=[LightningEnvironment()],  # one process, even inside a cluster's job
            )
            try:
                trainer.fit(self, _Batches(n_records, self.recipe.batch_size, generators, device))
            except SystemExit:  # Lightning exits with 1 on Ctrl-C and with 0 on SIGTERM
                raise KeyboardInterrupt from None


@dataclass(frozen=True)
class _Batches:
    """Row numbers, shuffled anew in each epoch by each network's own generator."""

    n_records: int
    size: int
    generators: Sequence[torch.Generator]
    device: torch.device

    def __len__(self) -> int:
        return math.ceil(self.n_records / self.size)

    def __iter__(self) -> Iterator[Tensor]:
        orders = [torch.randperm(self.n_records, generator=each) for each in self.generators]
        yield from torch.stack(orders).to(self.device).split(self.size, dim=1)
