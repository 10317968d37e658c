"""Batches of pixels, from the device's memory or decoded from files ahead of their use."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from mia.data.modalities.images import ImageFiles, Images
from mia.runtime.hardware import Hardware

_RESIDENT_SHARE = 1 / 8  # of a GPU's free memory
_BATCH_TO_FILL = 1024
_BATCHES_AHEAD = 4


class Feed:
    """Threads decode, as Pillow lets them run side by side, and processes take seconds to start."""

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
        """Keep the images in a GPU's memory if they fit, for a training that reads them often."""
        if self._device.type != "cuda":
            return
        n, images = len(self._images), self._images
        shape = (self._side, self._side, 3) if isinstance(images, ImageFiles) else images.shape[1:]
        if n * np.prod(shape) <= _RESIDENT_SHARE * torch.cuda.mem_get_info(self._device)[0]:
            resident = torch.empty(n, *shape, dtype=torch.uint8, device=self._device)
            batches = torch.arange(n).split(_BATCH_TO_FILL)
            for part, pixels in zip(
                resident.split(_BATCH_TO_FILL), self.batches(batches), strict=True
            ):
                part.copy_(pixels)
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
        def decode(rows: Tensor, threads: int) -> Tensor:
            return torch.from_numpy(files[rows.numpy()].pixels(self._side, threads))

        if not self._workers:
            yield from (decode(rows, self._threads) for rows in batches)
            return
        at_once = min(_BATCHES_AHEAD, self._workers, len(batches))
        pool, waiting = ThreadPoolExecutor(at_once), deque[Future[Tensor]]()
        try:
            for rows in batches:
                waiting.append(pool.submit(decode, rows, self._workers // at_once))
                if len(waiting) > _BATCHES_AHEAD:
                    yield self._sendable(waiting.popleft().result())
            yield from (self._sendable(each.result()) for each in waiting)
        finally:
            pool.shutdown(cancel_futures=True)

    def _sendable(self, pixels: Tensor) -> Tensor:
        """From pinned memory a copy need not wait for the GPU's earlier work."""
        return pixels.pin_memory() if self._device.type == "cuda" else pixels
