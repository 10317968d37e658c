"""How the jobs that run side by side on one machine share its cores and GPUs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mia.experiment import Experiment
from mia.runtime.cores import THREAD_LIMITS, usable_cores
from mia.runtime.hardware import Hardware, visible_gpus
from mia.runtime.sharing import take_seat
from mia.training.recipe import Recipe


@dataclass(frozen=True)
class Shares:
    workers: int
    threads: int  # of each
    gpus: tuple[str, ...] = ()  # CUDA_VISIBLE_DEVICES of each

    @classmethod
    def of(cls, wanted: int, jobs: Sequence[tuple[Experiment, Hardware]]) -> "Shares":
        """As many workers as are wanted and the most demanding job allows."""
        cores = usable_cores()
        threads = max(hardware.threads or 1 for _, hardware in jobs)
        workers = max(min(wanted, cores // threads), 1)
        able = [(job, hardware) for job, hardware in jobs if hardware.accelerator != "cpu"]
        if not able or not (gpus := visible_gpus()):
            return cls(workers, cores // workers)
        each = max(len(gpus) if own.devices == "all" else own.devices for _, own in able)
        if any(own.accelerator == "gpu" or _trains_networks(job) for job, own in able):
            workers = max(min(workers, len(gpus) // each), 1)
        # Workers beyond the GPUs, which only train trees, see none.
        seats = (",".join(gpus[seat * each : (seat + 1) * each]) for seat in range(workers))
        return cls(workers, cores // workers, tuple(seats))

    @contextmanager
    def for_children(self) -> Iterator[None]:
        """Thread pools read their size as their process starts."""
        before = os.environ.copy()
        os.environ.update(dict.fromkeys(THREAD_LIMITS, str(self.threads)))
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)

    def take_gpus(self, folder: Path) -> None:
        """In a worker, before CUDA starts, which reads the variable only once."""
        if self.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpus[take_seat(folder, self.workers)[0]]


def _trains_networks(job: Experiment) -> bool:
    return any(
        not isinstance(each, Recipe) or each.trains_on_gpu
        for each in (job.target, job.shadow)
        if each
    )
