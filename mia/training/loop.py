"""Lightning's trainer, without its output and without its own exits."""

import logging
import math
import signal
import warnings
from collections.abc import Iterable
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment

from mia.errors import MiaError
from mia.runtime.devices import full_float32


def quieten() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=name)


def fit(
    module: pl.LightningModule, batches: Any, device: torch.device, devices: int = 1, **options: Any
) -> None:
    with warnings.catch_warnings(), full_float32():
        quieten()
        trainer = pl.Trainer(
            accelerator=device.type,
            barebones=True,
            plugins=[LightningEnvironment()],  # our own processes, even inside a cluster's job
            devices=devices,
            **options,
        )
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            trainer.fit(module, batches)
        except SystemExit:  # Lightning exits with 1 on Ctrl-C and with 0 on SIGTERM
            signal.signal(signal.SIGINT, on_interrupt)  # it would ignore Ctrl-C from now on
            raise KeyboardInterrupt from None


def check_finite(losses: Iterable[float], epoch: int, learning_rate: float) -> None:
    if not all(map(math.isfinite, losses)):
        raise MiaError(
            f"Training diverged in epoch {epoch + 1}. Lower learning_rate from {learning_rate:g}."
        )
