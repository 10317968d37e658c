"""Which entries of a user's batch are the model's inputs, and which is the label."""

from collections import UserDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mia.adapters.inputs import Inputs
from mia.adapters.pytorch.tensors import Column, Columns, Tensors, is_binary
from mia.errors import InputError
from mia.tasks.columns import OTHER_MODELS

Path = tuple[Any, ...]  # the keys and positions that lead to an entry
Entries = dict[Path, Any]  # tensors, and arrays of text

LABEL_KEYS = ("labels", "label", "target", "targets", "y")


def entries_of(batch: Any, name: str, path: Path = ()) -> Entries:
    if isinstance(batch, np.ndarray | np.generic):
        batch = torch.tensor(batch) if batch.dtype.kind in "biuf" else batch.tolist()
    if torch.is_tensor(batch):
        return {path: batch}
    if isinstance(batch, str):
        return {path: np.array(batch)}
    if isinstance(batch, int | float):
        return {path: torch.tensor(batch)}
    if isinstance(batch, list | tuple):
        if all(isinstance(value, str) for value in batch):
            return {path: np.array(batch, str)}
        if path and all(np.isscalar(value) for value in batch):
            return {path: torch.tensor(batch)}
        batch = dict(enumerate(batch))
    if not isinstance(batch, Mapping):
        raise InputError(
            f"The {name} hold a {type(batch).__name__}. Give tensors, or tuples or dicts of them."
        )
    return {
        inner: entry
        for key, value in batch.items()
        if value is not None
        for inner, entry in entries_of(value, name, (*path, key)).items()
    }


def inputs_and_labels(
    example: Any, columns: Columns, texts: Entries, name: str, batch_size: int | None = None
) -> tuple[Inputs, Inputs | None]:
    """`columns` and `texts` hold the entries of all records, and `example` shows their form."""
    labels = {path: column.values for path, column in columns.items()} | texts
    label, inputs = None, columns
    if isinstance(example, list | tuple):
        label, places = _label_and_inputs(columns, texts)
        inputs = {path: column for path, column in columns.items() if path[0] in places}
        if any((place,) in texts for place in places):
            inputs = {}
        elif len(places) == 1:
            example, inputs = example[places[0]], {path[1:]: inputs[path] for path in inputs}
        else:
            example, inputs = (
                (),
                {(places.index(path[0]), *path[1:]): inputs[path] for path in inputs},
            )
    if isinstance(example, Mapping):
        named = [path for path in labels if path and path[-1] in LABEL_KEYS]
        if label is None and len(named) > 1:
            raise InputError(
                f"The {name} have both '{named[0][-1]}' and '{named[1][-1]}'. Keep only the one "
                "that is the label."
            )
        label = label or next(iter(named), None)
        inputs = {path: column for path, column in inputs.items() if path[0] not in LABEL_KEYS}
    if not inputs or any(len(path) > 1 for path in inputs):
        raise InputError(
            f"The inputs of the {name} must be a tensor, or a tuple or dict of tensors. Turn "
            "lists and text into tensors, in the dataset or in a loader's collate_fn."
        )
    if label and label in columns and _is_per_token(columns[label], inputs):
        raise InputError(
            f"The {name} have a label per token, as for a language model. Give a language model of "
            f"transformers its texts as strings. {OTHER_MODELS}"
        )
    pads = any(column.is_ragged for column in inputs.values())
    tensors = Tensors.of_columns(
        {path[0] if path else None: column for path, column in inputs.items()},
        _packer(type(example)),
        batch_size=batch_size if pads else None,
    )
    return tensors, None if label is None else labels_of(labels[label])


def labels_of(given: Any) -> Inputs:
    is_bfloat16 = torch.is_tensor(given) and given.dtype == torch.bfloat16
    return Inputs.of(given.float() if is_bfloat16 else given)


def is_one_hot(values: Tensor) -> bool:
    return values.ndim == 2 and is_binary(values) and bool((values.sum(dim=1) == 1).all())


def _label_and_inputs(columns: Columns, texts: Entries) -> tuple[Path | None, list[int]]:
    """The label is the first entry that can be one. After it, only masks and lengths are inputs."""
    first = columns.get((0,))
    places = sorted({path[0] for path in [*columns, *texts]})
    aids = [
        place
        for place in places[1:]
        if first and (place,) in columns and _describes_padding(columns[place,].values, first)
    ]
    others = [place for place in places[1:] if place not in aids]
    if (
        len(others) > 1
        and (others[-1],) in columns
        and _numbers_records(columns[others[-1],].values)
    ):
        others.pop()  # or it would pass for the class, after a regression's label
    fitting = [
        place
        for place in others
        if (place,) in texts or ((place,) in columns and _can_be_label(columns[place,].values))
    ]
    label = next(iter(fitting or others[-1:]), None)
    if label is None:
        return None, places
    inputs = [place for place in places if place < label or place in aids]
    if (label,) in columns or (label,) in texts:
        return (label,), inputs
    raise InputError("A record's label is a list or dict. Give a number, text or a one-hot tensor.")


def _describes_padding(values: Tensor, sequences: Column) -> bool:
    if values.ndim == 1 and sequences.is_ragged:
        return values.tolist() == sequences.shapes[:, 0].tolist()
    if values.ndim == 1 and sequences.values.ndim == 2:  # lengths, if zeros pad
        return values.tolist() == sequences.values.count_nonzero(dim=1).tolist()
    is_alike = values.ndim == 2 and values.shape == sequences.values.shape[:2]
    return is_alike and values.shape[1] > 1 and is_binary(values) and not is_one_hot(values)


def _numbers_records(values: Tensor) -> bool:
    return (
        values.ndim == 1
        and not values.is_floating_point()
        and len(values.unique()) == len(values) > 10
    )


def _can_be_label(values: Tensor) -> bool:
    if values.numel() == len(values):
        return not values.is_floating_point() or bool((values.nan_to_num() % 1 == 0).all())
    return is_one_hot(values)


def _is_per_token(label: Column, inputs: Columns) -> bool:
    tokens = [each.values.shape for each in inputs.values() if not each.values.is_floating_point()]
    return label.is_ragged or (
        label.values.shape in tokens and label.values.ndim == 2 and not _can_be_label(label.values)
    )


def _packer(kind: type) -> Callable[[dict[Any, Tensor]], Any]:
    if issubclass(kind, Mapping):
        return kind if issubclass(kind, UserDict) else dict  # a tokenizer's has methods of its own
    if issubclass(kind, list | tuple):
        return lambda tensors: tuple(tensors.values())
    return lambda tensors: tensors[None]
