"""Where models train."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from typing import Literal

from threadpoolctl import threadpool_limits

from mia.data.records import Records, as_table
from mia.settings import Count, Natural, settings


@settings
class Hardware:
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"  # for networks; trees use the CPU
    threads: Count | None = None  # None: every core

    # For networks on images.
    devices: Count | Literal["all"] = 1  # GPUs, or processes on a CPU
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # auto: bfloat16 where it is native
    compile: bool | Literal["auto"] = "auto"  # auto: on a GPU
    workers: Natural | None = None  # processes that decode; None: every core for a GPU, else none

    @property
    def uses_gpu(self) -> bool:
        # Asking torch takes seconds, which a run from the cache would otherwise not spend.
        if self.accelerator != "auto" or not shutil.which("nvidia-smi"):
            return self.accelerator == "gpu"
        import torch

        return torch.cuda.is_available()


@settings
class Recipe:
    # Not part of what a recipe is: a model trained on one machine is reused on another.
    hardware: Hardware = field(default=Hardware(), compare=False)

    def check(self, records: Records) -> None:
        """Raise InputError if the recipe cannot take records like these."""
        as_table(records.features)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's and SciPy's thread pools slow each other down, and round by their size."""
    with threadpool_limits(1, "blas"):
        yield
