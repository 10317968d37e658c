"""Share work between this thread and pools of threads or processes."""

import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from mia.runtime import progress
from mia.runtime.cores import THREAD_LIMITS, usable_cores

_SECONDS_TO_START = 1.0  # of a helper, which imports the model's library
_BYTES_FOR_HELPERS, _COPIES = 4 * 10**9, 3  # a fit takes a few times its data and its model


def side_by_side[T](jobs: Sequence[Callable[[], T]], cores: int) -> list[T]:
    """Each job's result, from threads. This one takes the first job, then any not yet begun."""
    if cores == 1:
        return [job() for job in jobs]
    pool = ThreadPoolExecutor(cores - 1)
    try:
        futures = [pool.submit(job) for job in jobs[1:]]
        return [jobs[0](), *_finished(futures, jobs[1:])]
    finally:
        pool.shutdown(cancel_futures=True)


def with_helpers[T](
    fit: Callable[[Any], T], tasks: Sequence[Any], example: object, advance: progress.Advance
) -> list[T]:
    """`fit` of each task, here and in helper processes, which join in once they have started.

    Who computes one changes nothing, as all get the same threads. `example` is about as large as a
    fitted model.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    def here(task: Any) -> T:
        result = fit(task)
        advance(1)
        return result

    def elsewhere(task: Any) -> T:
        result = processes.submit(fit, task).result()
        advance(1)
        return result

    threads = max(usable_cores() // len(tasks), 1)
    with threadpool_limits(threads):
        start, first, others = time.perf_counter(), here(tasks[0]), tasks[1:]
        is_slow = (time.perf_counter() - start) * len(others) > _SECONDS_TO_START
        count = is_slow and _affordable(min(usable_cores(), len(others)) - 1, (fit, example))
        if not count:
            return [first, *map(here, others)]
        # Not multiprocessing's, whose processes either fork or run the user's script again.
        processes = ProcessPoolExecutor(count, env=dict.fromkeys(THREAD_LIMITS, str(threads)))
        # Each thread hands over one task at a time, and none before a process is ready for it.
        feeders = ThreadPoolExecutor(
            count, initializer=lambda: wait([processes.submit(_prepare, fit)])
        )
        try:
            futures = [feeders.submit(elsewhere, task) for task in others]
            return [
                first,
                *_finished(futures, [partial(here, task) for task in others], retry=True),
            ]
        finally:
            feeders.shutdown(wait=False, cancel_futures=True)
            processes.shutdown(kill_workers=True)


def _finished[T](
    futures: Sequence[Future[T]], jobs: Sequence[Callable[[], T]], retry: bool = False
) -> list[T]:
    """This thread does those that no pool has begun, from the last.

    With `retry` it also does those that failed there, so that an error is the user's to see.
    """
    own = {at: jobs[at]() for at in reversed(range(len(jobs))) if futures[at].cancel()}
    for at, future in enumerate(futures):
        if at not in own:
            own[at] = jobs[at]() if retry and future.exception() else future.result()
    return [own[at] for at in range(len(jobs))]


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
