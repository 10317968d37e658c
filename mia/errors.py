"""Errors whose message is all that a user needs to see."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class MiaError(Exception):
    """A failure with a known cause."""

    exit_status = 3


class InputError(MiaError):
    """Bad data or config. The message names the cause and the fix."""

    exit_status = 2


def first_line(error: Exception) -> str:
    """A library's message, to quote in one of ours."""
    return (str(error) or repr(error)).splitlines()[0].rstrip(":")


@contextmanager
def exit_on_error(interrupted: str = "Interrupted.") -> Iterator[None]:
    """For a command: one line and the error's exit status. Status 1 is the release gate's alone."""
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
