"""Batches of pixels, from the device's memory or decoded from files ahead of their use."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from mia.data.modalities.images import SMALL, ImageFiles, Images
from mia.errors import InputError
from mia.runtime.hardware import Hardware

_MAX_RESIDENT_BYTES = 2 << 30
_BATCH_TO_FILL = 1024


class Feed:
    def __init__(
        self, images: Images, side: int, hardware: Hardware, device: torch.device, shares: int = 1
    ) -> None:
        """`shares` processes feed from this machine's cores."""
        self._images, self._side, self._device = images, side, device
        self._threads = max(hardware.cores // shares, 1)
        # On a CPU, workers would only take cores from the network.
        usual_workers = min(self._threads, 32) if device.type == "cuda" else 0
        self._workers = usual_workers if hardware.workers is None else hardware.workers
        self._resident: Tensor | None = None

    def settle(self) -> None:
        """Keep small images in a GPU's memory, for a training that reads them many times."""
        n, images = len(self._images), self._images
        shape = (self._side, self._side, 3) if isinstance(images, ImageFiles) else images.shape[1:]
        small = self._side <= SMALL and n * np.prod(shape) <= _MAX_RESIDENT_BYTES
        if self._device.type == "cuda" and small:
            resident = torch.empty(n, *shape, dtype=torch.uint8, device=self._device)
            batches = torch.arange(n).split(_BATCH_TO_FILL)
            for rows, pixels in zip(batches, self.batches(batches), strict=True):
                resident[rows] = pixels.to(self._device)
            self._resident = resident

    def batches(self, batches: Sequence[Tensor]) -> Iterator[Tensor]:
        """The pixels of each batch of rows, in order. They may still be on the host."""
        if self._resident is not None:
            on_device = torch.cat(list(batches)).to(self._device).split(list(map(len, batches)))
            yield from (self._resident[rows] for rows in on_device)
        elif isinstance(self._images, ImageFiles):
            yield from self._decoded(self._images, batches)
        else:
            yield from (torch.from_numpy(self._images[rows.numpy()]) for rows in batches)

    def _decoded(self, files: ImageFiles, batches: Sequence[Tensor]) -> Iterator[Tensor]:
        workers = min(self._workers, len(batches))
        for pixels in DataLoader(
            _Decoder(files, batches, self._side, 1 if workers else self._threads),
            batch_size=None,
            num_workers=workers,
            pin_memory=self._device.type == "cuda",
            generator=torch.Generator(),  # or it would draw from the one that dropout uses
        ):
            if isinstance(pixels, InputError):
                raise pixels
            yield pixels


class _Decoder(Dataset):
    def __init__(self, files: ImageFiles, batches: Sequence[Tensor], side: int, threads: int):
        self._files, self._side, self._threads = files, side, threads
        self._batches = [rows.numpy() for rows in batches]

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Tensor | InputError:
        try:
            batch = self._files[self._batches[index]]
            return torch.from_numpy(batch.pixels(self._side, self._threads))
        except InputError as error:  # raised in a worker, it would arrive inside a traceback
            return error
