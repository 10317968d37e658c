"""Frozen dataclasses whose fields are a config, checked when they are built."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Protocol, cast, dataclass_transform, runtime_checkable

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from mia.errors import InputError

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
ImageSize = Annotated[int, Field(ge=16, le=1024)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
# `key=x` means `key=[x]`.
type Several[T] = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value),
]


def _check_levels(levels: tuple[float, ...]) -> tuple[float, ...]:
    if not levels or not all(1e-9 <= level < 1 for level in levels):
        raise ValueError("give one or more fractions between 1e-9 and 1, such as 0.01 for 1%")
    return tuple(dict.fromkeys(levels))


Levels = Annotated[Several[float], AfterValidator(_check_levels)]

_RULES = pydantic.ConfigDict(
    extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True
)


@dataclass_transform(
    frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,)
)
def settings[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen, keyword-only dataclass that rejects unknown keys and bad values.

    Example:
        >>> @settings
        ... class Noise:
        ...     copies: Count = 3
        >>> Noise(copies="5").copies
        5
    """
    checked = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=_RULES)
    return cast(type[T], checked)


def checked[T](kind: Callable[..., T], /, **options: Any) -> T:
    """Settings from a function's arguments, with an error that names the wrong one."""
    try:
        return kind(**options)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        name, reason = problem["loc"][0], problem["msg"].removeprefix("Value error, ")
        if name in ("fpr", "max_tpr"):
            reason = "give a fraction between 0 and 1, such as 0.01 for 1%"
        raise InputError(f"{name}={problem['input']} is not possible: {reason}.") from error


@runtime_checkable
class _Named(Protocol):
    @property
    def name(self) -> str: ...


def name_of(part: object) -> str:
    """Of an attack or a defense."""
    return part.name if isinstance(part, _Named) else type(part).__name__


def describe(value: Any, *, exact: bool = False) -> Any:
    """Settings as JSON data. Fields marked `compare=False` do not define them and are left out.

    Other objects may hold records, so only their type is named. With `exact` they raise TypeError.
    """
    if dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.compare)
        value = {"type": type(value).__name__} | {name: getattr(value, name) for name in names}
    if isinstance(value, dict):
        return {str(key): describe(item, exact=exact) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [describe(item, exact=exact) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if exact:  # a path, too, says nothing about the content of its file
        raise TypeError(f"A {type(value).__name__} has no exact description.")
    return str(value) if isinstance(value, Path) else f"<{type(value).__name__}>"
