"""DP-SGD. Opacus samples, clips, adds the noise and keeps the account."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer
from opacus.utils.uniform_sampler import UniformWithReplacementSampler
from torch import Tensor, func, nn
from torch.nn import functional

from mia.defenses.dp_sgd.privacy import Privacy
from mia.errors import InputError
from mia.runtime import progress
from mia.runtime.devices import seeded
from mia.runtime.seeds import derive_seed
from mia.training import loop
from mia.training.base import Curves
from mia.training.graphs import set_rate
from mia.training.losses import padded_logits

_GRADIENT_CELLS = {"cpu": 1 << 22, "cuda": 1 << 29}  # per-record gradients held at once


@dataclass(frozen=True, kw_only=True)
class Course:
    """What the loop needs to know of a recipe and its data."""

    inputs: Callable[[Tensor], Tensor]  # of some rows, on the device
    labels: Tensor
    epochs: int
    batch_size: int  # on average: each record joins each batch by its own coin
    optimizer: Callable[[], torch.optim.Optimizer]
    rate: Callable[[int, int], float]  # at a step, given the steps per epoch
    label_smoothing: float = 0.0


def noise_multiplier(privacy: Privacy, sample_rate: float, steps: int) -> float:
    try:
        with warnings.catch_warnings(action="ignore"):  # about orders at the end of their range
            return get_noise_multiplier(
                target_epsilon=privacy.epsilon,
                target_delta=privacy.delta,
                sample_rate=sample_rate,
                steps=steps,
                accountant="rdp",
            )
    except ValueError as error:
        raise InputError("No noise reaches that privacy. Raise defense.epsilon.") from error


class PrivateTraining(pl.LightningModule):
    optimizer_kind = DPOptimizer

    def __init__(self, network: nn.Module, course: Course, privacy: Privacy, seed: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self.course, self.privacy, self.seed = network, course, privacy, seed
        self.steps = math.ceil(len(course.labels) / course.batch_size)
        self.multiplier = noise_multiplier(privacy, 1 / self.steps, course.epochs * self.steps)
        self.curves: Curves = {"train_loss": []}
        self._losses: list[Tensor] = []

    def run(self, device: torch.device) -> None:
        batches = UniformWithReplacementSampler(
            num_samples=len(self.course.labels),
            sample_rate=1 / self.steps,
            generator=torch.Generator().manual_seed(derive_seed(self.seed, "sampling")),
            steps=self.steps,
        )
        total = self.course.epochs * self.steps
        with progress.task("Private steps", total) as self._advance, seeded(self.seed):
            loop.fit(self, batches, device, max_epochs=self.course.epochs)

    def configure_optimizers(self) -> DPOptimizer:
        return self.optimizer_kind(
            self.course.optimizer(),
            noise_multiplier=self.multiplier,
            max_grad_norm=self.privacy.max_grad_norm,
            expected_batch_size=len(self.course.labels) / self.steps,
            generator=torch.Generator(self.device).manual_seed(derive_seed(self.seed, "noise")),
        )

    def training_step(self, rows: list[int], step: int) -> None:
        optimizer: Any = self.trainer.optimizers[0]
        set_rate(optimizer, self.course.rate(self.current_epoch * self.steps + step, self.steps))
        self._step(optimizer, torch.tensor(rows, dtype=torch.int64))
        self._advance(1)

    def _step(self, optimizer: Any, rows: Tensor) -> None:
        weights = {name: w for name, w in self.network.named_parameters() if w.requires_grad}
        at_once = _GRADIENT_CELLS[self.device.type] // sum(map(Tensor.numel, weights.values()))
        parts = rows.split(max(at_once, 2))
        for number, part in enumerate(parts, 1):  # an empty batch is one part, and gets its noise
            for name, gradients in self._gradients(weights, part).items():
                weights[name].grad_sample = gradients  # type: ignore[attr-defined]
            optimizer.signal_skip_step(number < len(parts))
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)

    def on_train_epoch_end(self) -> None:
        if self._losses:
            self.curves["train_loss"].append(float(torch.cat(self._losses).mean()))
        self._losses.clear()

    def _gradients(self, weights: dict[str, nn.Parameter], rows: Tensor) -> dict[str, Tensor]:
        """One per record. Not by Opacus's hooks, which fail on layers that work in place."""
        if not len(rows):
            return {name: weight.new_zeros(0, *weight.shape) for name, weight in weights.items()}

        def loss(weights: dict[str, Tensor], inputs: Tensor, label: Tensor) -> Tensor:
            logits = func.functional_call(self.network, weights, inputs[None]).flatten()
            smoothing = self.course.label_smoothing
            return functional.cross_entropy(padded_logits(logits), label, label_smoothing=smoothing)

        each = func.vmap(func.grad_and_value(loss), (None, 0, 0), randomness="different")
        gradients, losses = each(
            {name: weight.detach() for name, weight in weights.items()},
            self.course.inputs(rows),
            self.course.labels[rows].to(self.device),
        )
        self._losses.append(losses)
        return gradients
