"""Errors whose message is all that a user needs to see."""


class MiaError(Exception):
    """A failure with a known cause."""

    exit_status = 3


class InputError(MiaError):
    """Bad data or config. The message names the cause and the fix."""

    exit_status = 2


def first_line(error: Exception) -> str:
    """A library's message, to quote in one of ours."""
    return (str(error) or repr(error)).splitlines()[0].rstrip(":")
