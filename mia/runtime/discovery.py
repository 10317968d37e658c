"""Find attacks, tasks and adapters, so that adding one takes only its own file."""

import functools
import importlib
import pkgutil
import re

from mia.errors import InputError


def subclasses_of[T](base: type[T], package: str) -> list[type[T]]:
    """Those in the package's modules, and those that the user's program has defined so far."""
    _import_all(package)
    found, waiting = [], base.__subclasses__()
    while waiting:
        found.append(waiting.pop(0))
        waiting += found[-1].__subclasses__()
    return list(dict.fromkeys(found))


def named[T](base: type[T], package: str, name: str, what: str) -> type[T]:
    """The subclass that sets this `name`, in any letter case and with or without hyphens."""
    # The last counts: a user's newest definition, unless mia has that name itself.
    found = sorted(
        subclasses_of(base, package), key=lambda kind: kind.__module__.startswith("mia.")
    )
    kinds = {vars(kind)["name"]: kind for kind in found if "name" in vars(kind)}
    for known, kind in kinds.items():
        if _plain(known) == _plain(name):
            return kind
    raise InputError(f"There is no {what} '{name}'. Choose from {', '.join(sorted(kinds))}.")


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


@functools.cache
def _import_all(package: str) -> None:
    """Only the top level of a folder, whose other files may load heavy libraries."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
