"""A recipe's part of a cache key."""

import dataclasses
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from mia.data.records import digest
from mia.lab.cache import Key, checksum
from mia.models.vision.recipe import ImageRecipe
from mia.settings import describe
from mia.training.base import Storable, WrappingLearner
from mia.training.language.recipe import TuningRecipe


def identity_of(recipe: Any) -> Key | None:
    """None if the recipe's code or one of its fields cannot be pinned down.

    An inherited version says nothing about the code of a subclass.
    """
    if isinstance(recipe, WrappingLearner) and identity_of(recipe.wrapped) is None:
        return None
    vouched = dataclasses.is_dataclass(recipe) and "version" in vars(type(recipe))
    if not vouched or not isinstance(recipe, Storable):
        return None
    try:
        identity = {"recipe": describe(recipe, exact=True), "version": recipe.version}
    except TypeError:
        return None
    own = recipe.wrapped if isinstance(recipe, WrappingLearner) else recipe
    if isinstance(own, ImageRecipe | TuningRecipe) and own.files:
        identity["files"] = list(map(checksum, own.files))
    if classes := [_origin(kind) for kind in _users_classes(recipe)]:
        identity["classes"] = classes
    return identity


def _users_classes(value: Any) -> Iterator[type]:
    """A description holds bare class names, which only mia's own classes do not share."""
    if dataclasses.is_dataclass(value):
        bases = type(value).__mro__
        yield from (
            kind for kind in bases if kind.__module__.partition(".")[0] not in _NOT_THE_USERS
        )
        value = [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        for item in value:
            yield from _users_classes(item)


_NOT_THE_USERS = ("mia", "builtins", "abc", "typing")


def _origin(kind: type) -> str:
    """With its methods' code, as two scripts or projects can agree on the module's name too."""
    parts: list[Any] = []
    for name, member in sorted(vars(kind).items()):
        member = getattr(member, "__func__", None) or getattr(member, "fget", member)
        if not name.startswith("__") and inspect.isfunction(member):
            parts += [name, *_instructions(member.__code__)]
        elif not name.startswith("__") and isinstance(member, str | int | float):
            parts += [name, member]
    return f"{kind.__module__}.{kind.__qualname__} {digest(*parts)[:16]}"


def _instructions(code: CodeType) -> Iterator[Any]:
    yield from (code.co_code, code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        else:  # a set's order changes from one process to the next
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
