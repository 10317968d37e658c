"""One training over several devices of this machine, in processes that Lightning spawns."""

import multiprocessing
import re
import threading
from typing import Any

import torch
from pytorch_lightning.strategies import DDPStrategy
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from mia.errors import InputError, MiaError
from mia.runtime import progress
from mia.training import loop


def fit(training: Any, advance: progress.Advance, **options: Any) -> None:
    steps = multiprocessing.get_context("spawn").SimpleQueue()

    def relay() -> None:
        while count := steps.get():
            advance(count)

    training.advance = steps.put
    relaying = threading.Thread(target=relay, daemon=True)
    relaying.start()
    try:
        loop.fit(
            training,
            None,
            training.devices[0],
            devices=len(training.devices),
            strategy=_Spawning(max(torch.get_num_threads() // len(training.devices), 1)),
            use_distributed_sampler=False,
            **options,
        )
    except ProcessRaisedException as error:
        if ours := re.search(r"^mia\.errors\.(\w+): (.*)", str(error), re.MULTILINE):
            raise (InputError if ours[1] == "InputError" else MiaError)(ours[2]) from error
        raise
    except ProcessExitedException as error:
        raise MiaError(
            f"A training {error}. It may be out of memory. A Python script that uses several "
            "devices needs `if __name__ == '__main__':`."
        ) from error
    finally:
        steps.put(0)
        relaying.join()


class _Spawning(DDPStrategy):
    def __init__(self, threads: int) -> None:
        super().__init__(start_method="spawn")
        self.threads = threads

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first that runs in a spawned process, which has none of its parent's settings."""
        vars(self).update(state)
        loop.quieten()
        torch.set_num_threads(self.threads)


def gather(value: Any) -> list[Any]:
    """Each process's value, by rank."""
    values = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values
