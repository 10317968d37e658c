"""Images as features: an array of pixels in memory, or files that are decoded when needed."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mia.arrays import Ints
from mia.data.io import decoding
from mia.data.modalities.distortions import Distortion
from mia.errors import InputError
from mia.runtime.cores import usable_cores
from mia.runtime.sealing import Sealed


class View(NamedTuple):
    """How an image is changed for an augmented query. Shifts are in sixteenths of its side."""

    mirrored: bool = False
    down: int = 0
    right: int = 0

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        if self.down or self.right:
            _, height, width, _ = pixels.shape
            step = max(min(height, width) // 16, 1)
            padded = np.pad(pixels, [(0, 0), (step, step), (step, step), (0, 0)], "reflect")
            top, left = step * (1 - self.down), step * (1 - self.right)
            pixels = padded[:, top : top + height, left : left + width]
        return np.ascontiguousarray(pixels[:, :, ::-1] if self.mirrored else pixels)


_SHIFTS = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)]
VIEWS = tuple(View(mirrored, *shift) for shift in _SHIFTS for mirrored in (False, True))


@dataclass(frozen=True, eq=False)
class ImageFiles:
    root: Path
    names: np.ndarray  # paths below the root, as bytes: a million Python strings weigh 100 MB
    size: int  # the side in pixels, for a model that does not bring its own
    inspected: Ints | None = None  # the files' hashes, if they are known
    view: View | Distortion = VIEWS[0]
    look_up: Callable[[Ints], np.ndarray] | None = None  # the paths, where `names` are numbers

    @classmethod
    def concatenate(cls, parts: Sequence["ImageFiles"]) -> "ImageFiles":
        first = parts[0]
        if len({(part.root, part.size, part.view, part.look_up) for part in parts}) > 1:
            raise InputError("Image files can be joined only if they come from one dataset.")
        known = [part.inspected for part in parts if part.inspected is not None]
        return dataclasses.replace(
            first,
            names=np.concatenate([part.names for part in parts]),
            inspected=np.concatenate(known) if len(known) == len(parts) else None,
        )

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Ints | slice) -> "ImageFiles":
        inspected = None if self.inspected is None else self.inspected[rows]
        return dataclasses.replace(self, names=self.names[rows], inspected=inspected)

    def anonymous(self) -> "ImageFiles":
        """With numbers for names, as a path such as train/... gives the role away."""
        look_up: Any = Sealed(partial(np.take, self._paths()))
        return dataclasses.replace(self, names=np.arange(len(self)), look_up=look_up)

    @property
    def files(self) -> list[Path]:
        if self.look_up:
            raise InputError("These images' paths would show who is a member. Use pixels().")
        return self._files()

    def _paths(self) -> np.ndarray:
        return self.look_up(self.names) if self.look_up else self.names

    def _files(self) -> list[Path]:
        return [self.root / os.fsdecode(name) for name in self._paths()]

    @property
    def hashes(self) -> Ints:
        if self.inspected is not None:
            return self.inspected
        return np.array([decoding.inspect(file) for file in self._files()], np.int64)

    def pixels(self, side: int | None = None, threads: int | None = None) -> np.ndarray:
        """(images, side, side, 3) in uint8. Take a batch first: this decodes them all."""
        side = side or self.size
        pixels = np.empty((len(self), side, side, 3), np.uint8)
        files, threads = self._files(), threads or usable_cores()

        def decode_share(first: int) -> None:
            for row in range(first, len(files), threads):
                pixels[row] = decoding.decode(files[row], side)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(decode_share, range(threads)))
        return self.view.apply(pixels)


# An array is (images, height, width, 1 or 3) in uint8.
type Images = np.ndarray | ImageFiles


def are_images(features: object) -> bool:
    if isinstance(features, np.ndarray):
        return features.ndim == 4 and features.dtype == np.uint8 and features.shape[3] in (1, 3)
    return isinstance(features, ImageFiles)


def own_size(images: Images) -> int:
    return images.size if isinstance(images, ImageFiles) else min(images.shape[1:3])


def thumbnails(images: Images, side: int = 8) -> np.ndarray:
    """One row per image: its mean colours on a grid of at most `side` by `side` cells."""
    pixels = images.pixels(4 * side) if isinstance(images, ImageFiles) else images
    for axis in (1, 2):
        cells = np.array_split(pixels, min(side, pixels.shape[axis]), axis)
        pixels = np.stack([cell.mean(axis, dtype=np.float32) for cell in cells], axis)
    return pixels.reshape(len(pixels), -1)


SMALL = 64  # images up to this side count as small
