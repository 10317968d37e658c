"""Temporary files that are removed even if the process is told to terminate."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_pending: list[tuple[int, Callable[[], object]]] = []  # each with the process that it belongs to


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder that only its owner can read, removed after the block or on SIGTERM or SIGHUP."""
    folder = Path(tempfile.mkdtemp(prefix="mia-"))
    with cleaned_up(partial(shutil.rmtree, folder, ignore_errors=True)):
        yield folder


@contextmanager
def cleaned_up(clean: Callable[[], object]) -> Iterator[None]:
    """Call `clean` after the block, or before SIGTERM or SIGHUP ends the process.

    A signal that the program ignores or handles is left to it: its handler either lets the block
    go on, which still needs its files, or raises, which ends the block.
    """
    may_handle = threading.current_thread() is threading.main_thread()
    ours = [each for each in _SIGNALS if may_handle and signal.getsignal(each) == signal.SIG_DFL]
    _pending.append(entry := (os.getpid(), clean))
    try:
        for number in ours:
            signal.signal(number, _terminate)
        yield
    finally:
        try:
            clean()
        finally:
            _pending.remove(entry)
            for number in ours:
                if signal.getsignal(number) is _terminate:
                    signal.signal(number, signal.SIG_DFL)


def _terminate(number: int, _frame: object) -> None:
    """Raises nothing, as a library or the user's training might catch it and go on."""
    for process, clean in _pending[::-1]:
        if process == os.getpid():  # a forked worker leaves its parent's files alone
            with suppress(Exception):
                clean()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is not ended by the default action
