"""Where models train."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from threadpoolctl import threadpool_limits

from mia.runtime.cores import usable_cores
from mia.settings import Count, Natural, settings


@settings
class Hardware:
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"  # for networks; trees use the CPU
    threads: Count | None = None  # None: every core that this process may use
    graphs: bool = True  # replay training steps as CUDA graphs

    # For networks on images.
    devices: Count | Literal["all"] = 1  # GPUs, or processes on a CPU
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # auto: bfloat16 where it is native
    compile: bool | Literal["auto"] = "auto"  # auto: for a long training on a GPU
    workers: Natural | None = None  # threads that decode ahead; None: every core for a GPU

    @property
    def cores(self) -> int:
        return self.threads or usable_cores()

    @property
    def uses_gpu(self) -> bool:
        # Asking torch takes seconds, which a run from the cache would otherwise not spend.
        if self.accelerator != "auto" or not shutil.which("nvidia-smi"):
            return self.accelerator == "gpu"
        import torch

        return torch.cuda.is_available()


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    if not Hardware().uses_gpu:
        return []
    import torch

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return named.split(",")[:count] if named else list(map(str, range(count)))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's and SciPy's thread pools slow each other down, and round by their size."""
    with threadpool_limits(1, "blas"):
        yield
