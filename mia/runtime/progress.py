"""Progress on standard error: nested bars in a terminal, occasional lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

Advance = Callable[[int], None]

_SECONDS_BETWEEN_LINES = 20

_console = Console(stderr=True, markup=False, emoji=False, highlight=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeElapsedColumn(),
    TimeRemainingColumn(),
    console=_console,
    transient=True,
    refresh_per_second=4,
    disable=not _console.is_terminal,
)


_speaker = ""


def say(message: str) -> None:
    _console.print(_speaker + message, soft_wrap=True)


def share_terminal(name: str) -> None:
    """Lines under this name from now on, as the bars of several processes would garble."""
    global _speaker
    _speaker, _bars.disable = f"[{name}] ", True


@contextmanager
def task(description: str, total: int | None = None, *, announce: bool = True) -> Iterator[Advance]:
    """Show a bar while the block runs, and give the function that moves it on."""
    outermost = not _bars.tasks
    if outermost and not _bars.disable:
        _bars.start()
    elif outermost and announce:
        say(description)
    bar = _bars.add_task(description, total=total)
    done, start = 0, time.monotonic()
    last_line = start

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        _bars.advance(bar, steps)
        if _bars.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            line = f"{description}: {done:,}"
            if total and done:
                left = timedelta(seconds=round((last_line - start) * (total - done) / done))
                line += f" of {total:,}, {left} left"
            say(line)

    try:
        yield advance
    finally:
        _bars.remove_task(bar)
        if outermost and not _bars.disable:
            _bars.stop()
