"""Changes to a batch of images that keep their content, and that training rarely includes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np


def _grey(pixels: np.ndarray) -> np.ndarray:
    channels = pixels.shape[3]
    mean = pixels.sum(axis=3, keepdims=True, dtype=np.uint16) // channels
    return mean.astype(np.uint8).repeat(channels, axis=3)


def _zoomed(pixels: np.ndarray, factor: float) -> np.ndarray:
    """About the centre, by the nearest pixel. Beyond its border the image is reflected."""
    for axis in (1, 2):
        last = pixels.shape[axis] - 1
        source = np.floor((np.arange(last + 1) - last / 2) / factor + (last + 1) / 2).astype(int)
        pixels = pixels.take(last - np.abs(last - np.abs(source)), axis)
    return pixels


def _coarse(pixels: np.ndarray) -> np.ndarray:
    """At half the resolution."""
    for axis in (1, 2):
        first = np.arange(pixels.shape[axis]) // 2 * 2
        pixels = pixels.take(first, axis) // 2 + pixels.take(first + 1, axis, mode="clip") // 2
    return pixels


_CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "upside_down": lambda pixels: pixels[:, ::-1],
    "grey": _grey,
    "inverted": np.invert,
    "enlarged": partial(_zoomed, factor=4 / 3),
    "shrunk": partial(_zoomed, factor=3 / 4),
    "coarse": _coarse,
}


class Distortion(NamedTuple):
    name: str

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(_CHANGES[self.name](pixels))


DISTORTIONS = tuple(map(Distortion, _CHANGES))
