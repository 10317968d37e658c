"""Share a list of fits between this process and helpers, which join in once they have started."""

import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from mia.runtime import progress
from mia.runtime.cores import THREAD_LIMITS, usable_cores

T = TypeVar("T")

_SECONDS_TO_START = 1.0  # of a helper, which imports the model's library
_BYTES_FOR_HELPERS, _COPIES = 4 * 10**9, 3  # a fit takes a few times its data and its model


def with_helpers(
    fit: Callable[[Any], T], tasks: Sequence[Any], example: object, advance: progress.Advance
) -> list[T]:
    """`fit` of each task. Who computes one changes nothing, as all get the same threads.

    `example` is about as large as a fitted model.
    """
    threads = max(usable_cores() // max(len(tasks), 1), 1)
    queue, results = _Queue(fit, tasks), {}
    with threadpool_limits(threads), ExitStack() as helpers:
        start = time.perf_counter()
        while (number := queue.take()) is not None:
            results[number] = fit(tasks[number])
            advance(1)
            left = len(tasks) - 1
            if not number and (time.perf_counter() - start) * left > _SECONDS_TO_START:
                for _ in range(_affordable(min(usable_cores(), left) - 1, (fit, example))):
                    helpers.callback(queue.add_helper(threads).shutdown, kill_workers=True)
        for number, future in queue.lent.items():
            # What a helper fails at is done here, where the error is the user's to see.
            results[number] = fit(tasks[number]) if future.exception() else future.result()
            advance(1)
    return [results[number] for number in range(len(tasks))]


class _Queue:
    def __init__(self, fit: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        self._fit, self._tasks, self._lock = fit, tasks, threading.Lock()
        self._waiting = deque(range(len(tasks)))
        self.lent: dict[int, Future[Any]] = {}

    def take(self) -> int | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def add_helper(self, threads: int) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        # Not multiprocessing's, whose processes either fork or run the user's script again.
        pool = ProcessPoolExecutor(1, env=dict.fromkeys(THREAD_LIMITS, str(threads)))
        ready = pool.submit(_prepare, self._fit)
        threading.Thread(target=self._feed, args=[pool, ready], daemon=True).start()
        return pool

    def _feed(self, pool: Any, last: Future[Any]) -> None:
        with suppress(Exception):  # the pool was shut down
            while not last.exception():
                with self._lock:
                    if not self._waiting:
                        return
                    last = pool.submit(self._fit, self._tasks[self._waiting[-1]])
                    self.lent[self._waiting.pop()] = last


def _prepare(fit: object) -> None:
    """Receiving `fit` has loaded its libraries."""
    warnings.simplefilter("ignore")  # the first process shows them, as the user's filters say


def _affordable(wanted: int, load: object) -> int:
    import cloudpickle

    try:
        return wanted and min(
            wanted, _BYTES_FOR_HELPERS // (_COPIES * len(cloudpickle.dumps(load)))
        )
    except Exception:  # a user's objects may refuse in any way
        return 0
