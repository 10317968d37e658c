"""A user's records as tensors, from which any rows can be taken as their loader would pad them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mia.adapters.inputs import Inputs
from mia.arrays import Ints
from mia.data.modalities.base import Features
from mia.errors import InputError

_MAX_FEATURE_CELLS = 1 << 27
RECORD_NUMBERS = ("id", "idx", "index")


class Padding(NamedTuple):
    value: float
    left: bool


@dataclass(frozen=True, eq=False)
class Column:
    """One of a batch's tensors, for many records."""

    values: Tensor  # padded to the largest record
    shapes: np.ndarray  # of each record, before that padding
    padding: Padding | None = None

    @classmethod
    def of(cls, values: Tensor) -> "Column":
        shape = np.array(values.shape[1:], np.int64)
        return cls(values.detach(), np.broadcast_to(shape, (len(values), len(shape))))

    @property
    def is_ragged(self) -> bool:
        return bool((self.shapes != self.shapes[:1]).any())

    def take(self, rows: Ints) -> Tensor:
        """A copy, padded only as far as the largest of these records."""
        values = self.values[torch.tensor(np.ascontiguousarray(rows), dtype=torch.long)]
        if self.padding:
            values = values[_window(self.shapes[rows].max(axis=0, initial=0), values, self.padding)]
        return values.contiguous()


Columns = dict[Any, Column]


def stacked(parts: Sequence[Column], padding: Padding | None) -> Column:
    first, shapes = parts[0].values, np.concatenate([part.shapes for part in parts])
    dtype = reduce(torch.promote_types, {part.values.dtype for part in parts})
    if {part.values.dtype for part in parts} == {torch.float32, torch.float64}:
        dtype = first.dtype  # one side came through NumPy
    values = first.new_empty((len(shapes), *shapes.max(axis=0)), dtype=dtype)
    if padding:
        values.fill_(padding.value)
    for part, block in zip(parts, values.split([len(part.values) for part in parts]), strict=True):
        block[_window(part.values.shape[1:], values, padding)] = part.values
    return Column(values, shapes, padding)


def concatenated(parts: Sequence[Columns], what: str) -> Columns:
    """Parts of different widths are padded only in a way that their own padding shows."""
    if any(part.keys() != parts[0].keys() for part in parts):
        raise InputError(f"The {what} do not match: their entries differ. Give all in one form.")
    whole = {}
    for key in parts[0]:
        columns = [part[key] for part in parts]
        kinds = {(column.values.ndim, column.values.is_floating_point()) for column in columns}
        shapes = {tuple(column.values.shape[1:]) for column in columns}
        paddings = [column.padding for column in columns if column.padding]
        if len(shapes) > 1 and not paddings:
            paddings = [found for part in parts if (found := _padding_under_mask(part, key))]
        if len(kinds) > 1:
            forms = {f"{each.values.dtype} {tuple(each.values.shape[1:])}" for each in columns}
            raise InputError(
                f"The {what} do not match: {' and '.join(sorted(forms)[:2])}. Give all in one form."
            )
        # As text, a padding with NaN equals itself.
        if len(set(map(repr, paddings))) > 1 or (len(shapes) > 1 and not paddings):
            raise InputError(
                f"The {what} do not match: they have the shapes {min(shapes)} and {max(shapes)}, "
                "and do not show one way to pad them. Pad all alike to one size, or give loaders "
                "with one collate_fn that pads."
            )
        whole[key] = stacked(columns, paddings[0] if paddings else None)
    return whole


def is_binary(values: Tensor) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def pads_one_end(mask: Tensor) -> bool:
    """Whether each row has its zeros after its ones, or each row before."""
    steps = mask.to(torch.int8).diff(dim=1)
    return bool(mask.any(dim=1).all() and ((steps <= 0).all() or (steps >= 0).all()))


def _padding_under_mask(columns: Columns, key: Any) -> Padding | None:
    values = columns[key].values
    alike = [each.values for each in columns.values() if each.values.shape[:2] == values.shape[:2]]
    for mask in alike if len(alike) > 1 else []:
        is_mask = mask.ndim == 2 and is_binary(mask) and pads_one_end(mask)
        if is_mask and all(len(each[mask == 0].unique()) == 1 for each in alike):
            return Padding(float(values[mask == 0].flatten()[0]), left=not mask[:, 0].all())
    return None


def _window(shape: Any, padded: Tensor, padding: Padding | None) -> tuple[slice, ...]:
    """Where records of this shape lie in a padded batch."""
    left = padding and padding.left
    sizes = zip(shape, padded.shape[1:], strict=True)
    return slice(None), *(slice(full - own, None) if left else slice(own) for own, full in sizes)


def as_array(values: Tensor) -> np.ndarray:
    """NumPy has no bfloat16, and float32 holds each of its values exactly."""
    return (values.float() if values.dtype == torch.bfloat16 else values).detach().cpu().numpy()


@dataclass(frozen=True, eq=False)
class Tensors(Inputs):
    """`values` has no columns unless the records are one tensor of a fixed shape."""

    columns: Columns = field(default_factory=dict)
    pack: Callable[[dict[Any, Tensor]], Any] = dict  # into the tensor, tuple or dict of a batch
    coarsest: torch.dtype | None = None  # if the two sides differ in precision

    @classmethod
    def of_columns(
        cls, columns: Columns, pack: Callable[[dict[Any, Tensor]], Any], **more: Any
    ) -> "Tensors":
        (key, first), *others = columns.items()
        if others or first.is_ragged:
            return cls(np.empty((len(first.values), 0)), columns=columns, pack=pack, **more)
        like = first.values.new_empty(0)
        return cls(
            as_array(first.values),
            lambda batch: pack({key: like.new_tensor(batch)}),
            columns,
            pack,
            **more,
        )

    @property
    def width(self) -> int:
        return max(sum(column.values.shape[1:].numel() for column in self.columns.values()), 1)

    def batch(self, rows: Ints) -> Any:
        return self.pack({key: column.take(rows) for key, column in self.columns.items()})

    def joined(self, other: Inputs, what: str) -> Inputs:
        if not isinstance(other, Tensors):
            return super().joined(other, what)
        sides = [self.columns, other.columns]
        columns = concatenated(sides, f"two sets of {what}")
        rounded = [
            side[key].values.dtype
            for side in sides
            for key, column in columns.items()
            if column.values.is_floating_point() and side[key].values.dtype != column.values.dtype
        ]
        return self.of_columns(
            columns,
            self.pack,
            batch_size=self.batch_size or other.batch_size,
            coarsest=max(rounded, key=lambda dtype: torch.finfo(dtype).eps, default=None),
        )

    def features(self) -> Features:
        """Nothing in them may tell the sides apart: neither precision nor a record's number."""
        parts = [each.values for key, each in self.columns.items() if key not in RECORD_NUMBERS]
        parts = [part for part in parts if part.ndim > 1] or parts
        if self.coarsest:
            parts = [part.to(self.coarsest) if part.is_floating_point() else part for part in parts]
        if self.is_images:
            return Inputs(as_array(parts[0])).features()
        if not parts or (
            not self.values.size and sum(map(Tensor.numel, parts)) > _MAX_FEATURE_CELLS
        ):
            return np.zeros((len(self), 0), np.float32)
        flat = [part.reshape(len(self), -1).float() for part in parts]
        return Inputs(as_array(torch.cat(flat, dim=1))).features()
