"""Errors whose message is all that a user needs to see."""

import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn


class MiaError(Exception):
    """A failure with a known cause."""

    exit_status = 3


class InputError(MiaError):
    """Bad data or config. The message names the cause and the fix."""

    exit_status = 2


class ClaimRefutedError(MiaError):
    """All the work is done and saved. It ends a command as a gate that is not passed does."""

    exit_status = 1


def cannot_write(cache: Path, error: BaseException) -> MiaError:
    reason = getattr(error, "strerror", None) or first_line(error)
    free = shutil.disk_usage(cache).free / 1e6
    return MiaError(
        f"Cannot write to the cache in {cache} ({reason}; {free:,.0f} MB are free). Its finished "
        "models are safe. Make room, as with `mia cache prune`, or choose another cache_dir."
    )


def first_line(error: BaseException) -> str:
    """A library's message, to quote in one of ours."""
    return (str(error) or repr(error)).splitlines()[0].rstrip(":")


@contextmanager
def exit_on_error(interrupted: str = "Interrupted.") -> Iterator[None]:
    """For a command: one line and the error's exit status. Status 1 is for verdicts alone."""
    try:
        yield
    except MiaError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(str(error), MiaError.exit_status)
    except KeyboardInterrupt:
        _fail(interrupted, MiaError.exit_status)
    except Exception:
        traceback.print_exc()
        sys.exit(MiaError.exit_status)


def _fail(message: str, status: int) -> NoReturn:
    print("error:", *message.split(), file=sys.stderr)
    sys.exit(status)
