"""One training over several devices of this machine, in processes that Lightning spawns."""

import multiprocessing
import re
import threading
from contextlib import ExitStack
from typing import Any

import torch
from pytorch_lightning.strategies import DDPStrategy
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from mia.errors import InputError, MiaError
from mia.runtime import progress
from mia.runtime.devices import full_float32
from mia.training import loop

_until_exit = ExitStack()


def fit(training: Any, advance: progress.Advance, **options: Any) -> None:
    steps = multiprocessing.get_context("spawn").SimpleQueue()

    def relay() -> None:
        while count := steps.get():
            advance(count)

    training.advance = steps.put
    # joblib's workers have a start method of their own, which spawned processes would not know.
    method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("spawn", force=True)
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
        cause = (
            "It may be out of memory."
            if error.signal_name
            else "Its own error is above. A Python script that uses several devices needs "
            "`if __name__ == '__main__':`."
        )
        raise MiaError(f"A training {error}. {cause}") from error
    finally:
        multiprocessing.set_start_method(method, force=True)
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
        _until_exit.enter_context(full_float32())


def gather(value: Any) -> list[Any]:
    """Each process's value, by rank."""
    values = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values
