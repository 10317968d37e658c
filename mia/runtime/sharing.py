"""Processes that need the same things take different ones first, instead of queueing."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from mia.runtime import progress

_may_wait = ContextVar("may_wait", default=True)


class BusyError(Exception):
    """Another process is computing it, and the caller has other things to do."""


def lock_at(file: Path) -> BaseFileLock:
    """The system releases it when its owner dies."""
    return FileLock(file, mode=0o600)


def acquire(file: Path, held: ExitStack) -> float:
    """Lock the file, and give the seconds spent waiting for it."""
    lock = lock_at(file)
    with suppress(Timeout):
        held.enter_context(lock.acquire(blocking=False))
        return 0.0
    if not _may_wait.get():
        raise BusyError
    start = time.perf_counter()
    with progress.task("Waiting for another run that is computing the same"):
        held.enter_context(lock.acquire())
    return time.perf_counter() - start


@contextmanager
def unless_busy() -> Iterator[None]:
    """Leave the block where it would have to wait."""
    token = _may_wait.set(False)
    try:
        with suppress(BusyError):
            yield
    finally:
        _may_wait.reset(token)


def shared_out[T](pieces: Sequence[Callable[[], T]]) -> list[T]:
    """Each piece's result. Those that another process is at come last."""
    done: dict[int, T] = {}
    for number, piece in enumerate(pieces):
        with unless_busy():
            done[number] = piece()
    return [done[number] if number in done else piece() for number, piece in enumerate(pieces)]


@functools.cache  # which also keeps the lock alive
def take_seat(folder: Path, count: int) -> tuple[int, BaseFileLock]:
    """A number below `count` that no other living process has. It is kept until the exit."""
    while True:
        for seat in range(count):
            with suppress(Timeout):
                (lock := lock_at(folder / f"seat{seat}.lock")).acquire(timeout=0.05)
                return seat, lock
