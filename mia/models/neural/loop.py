"""Lightning's trainer, without its output and without its own exits."""

import logging
import warnings
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment


def quieten() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="pytorch_lightning")


def fit(
    module: pl.LightningModule, batches: Any, device: torch.device, devices: int = 1, **options: Any
) -> None:
    with warnings.catch_warnings():
        quieten()
        trainer = pl.Trainer(
            accelerator=device.type,
            barebones=True,
            plugins=[LightningEnvironment()],  # our own processes, even inside a cluster's job
            devices=devices,
            **options,
        )
        try:
            trainer.fit(module, batches)
        except SystemExit:  # Lightning exits with 1 on Ctrl-C and with 0 on SIGTERM
            raise KeyboardInterrupt from None
