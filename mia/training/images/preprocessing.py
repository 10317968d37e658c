"""How images are prepared for a network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preprocessing:
    size: int
    crop: float | None = None  # of a file's shorter side. None: all of a small image, else 7/8
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
