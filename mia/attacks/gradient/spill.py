"""Rows that would not fit in memory, in a file that has no name and vanishes with the process."""

import tempfile

import numpy as np
import torch
from torch import Tensor


class Spill:
    def __init__(self) -> None:
        self._file, self._width = tempfile.TemporaryFile(), 0  # noqa: SIM115

    def append(self, rows: Tensor) -> None:
        self._width = rows.shape[1]
        self._file.write(rows.bfloat16().contiguous().view(torch.int16).cpu().numpy().data)

    def rows(self) -> Tensor:
        """All so far, read as they are used. Nothing can be added afterwards."""
        with self._file as file:
            file.flush()
            mapped = np.memmap(file, np.int16, "c") if file.tell() else np.zeros(0, np.int16)
        return torch.from_numpy(mapped).view(torch.bfloat16).view(-1, max(self._width, 1))
