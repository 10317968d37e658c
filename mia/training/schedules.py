"""The named ways to train a network on images."""

import math
from dataclasses import dataclass
from typing import Literal

ScheduleName = Literal["paper", "lira", "fast", "adamw", "memguard"]


@dataclass(frozen=True)
class Augmentation:
    """A random shift and a mirror."""

    shift: int = 4  # at most, in pixels of 32
    reflect: bool = True  # False fills the gap with black
    alternate: bool = False  # mirror each image in every other epoch, instead of by chance


@dataclass(frozen=True, kw_only=True)
class Schedule:
    optimizer: Literal["sgd", "nesterov", "momentum", "muon", "adamw"]
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float  # never on biases and norms
    decay: Literal["steps", "late_step", "partial_cosine", "linear", "none"]
    warm_up: float = 0.0  # share of the steps
    label_smoothing: float = 0.0
    augmentation: Augmentation | None = Augmentation()

    def rate(self, step: int, steps_per_epoch: int) -> float:
        steps = self.epochs * steps_per_epoch
        done = step / steps
        factor = {
            "steps": 0.2 ** int(3 * done),
            "late_step": 0.1 if done >= 7 / 8 else 1.0,
            "partial_cosine": math.cos(7 * math.pi * done / 16),
            "linear": 1 - done,
            "none": 1.0,
        }[self.decay]
        return self.learning_rate * factor * min((step + 1) / max(self.warm_up * steps, 1), 1)


SCHEDULES: dict[ScheduleName, Schedule] = {
    # Bertran et al. 2023, from their code.
    "paper": Schedule(
        optimizer="nesterov",
        epochs=100,
        batch_size=32,
        learning_rate=0.1,
        weight_decay=5e-4,
        decay="steps",
        augmentation=Augmentation(reflect=False),
    ),
    # Carlini et al. 2022, from their code.
    "lira": Schedule(
        optimizer="momentum",
        epochs=100,
        batch_size=256,
        learning_rate=0.1,
        weight_decay=5e-4,
        decay="partial_cosine",
        warm_up=0.01,
    ),
    # Xie and Pei 2021, for CH-MNIST.
    "memguard": Schedule(
        optimizer="sgd",
        epochs=400,
        batch_size=64,
        learning_rate=0.01,
        weight_decay=0.0,
        decay="late_step",
        augmentation=None,
    ),
    # After Jordan's airbench (arXiv:2404.00498). Its rate needs batch norm after each convolution.
    "fast": Schedule(
        optimizer="muon",
        epochs=12,
        batch_size=128,
        learning_rate=0.15,
        weight_decay=0.1,
        decay="linear",
        warm_up=0.05,
        label_smoothing=0.2,
        augmentation=Augmentation(shift=2, alternate=True),
    ),
    # For any architecture, and gentle enough for pretrained weights.
    "adamw": Schedule(
        optimizer="adamw",
        epochs=30,
        batch_size=64,
        learning_rate=3e-4,
        weight_decay=0.05,
        decay="linear",
        warm_up=0.05,
    ),
}
