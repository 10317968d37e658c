"""Functions that can be called but not looked into, for all that an attack is handed.

This keeps an attack from reading the roles by mistake or out of curiosity. It is no sandbox:
an attack is Python code in this process.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary


class Sealed[**P, R]:
    __slots__ = ("__weakref__",)

    def __init__(self, function: Callable[P, R]) -> None:
        _FUNCTIONS[self] = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return _FUNCTIONS[self](*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """For the processes of a training on several devices."""
        return Sealed, (_FUNCTIONS[self],)


_FUNCTIONS: WeakKeyDictionary[Sealed[Any, Any], Callable[..., Any]] = WeakKeyDictionary()
