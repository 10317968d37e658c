"""Read a user's own torch datasets and loaders, as the user's own loop would get them."""

import copy
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils import data

from mia.adapters.inputs import Inputs
from mia.adapters.pytorch.batches import (
    Entries,
    entries_of,
    inputs_and_labels,
    is_one_hot,
    labels_of,
)
from mia.adapters.pytorch.random_state import own_random_state
from mia.adapters.pytorch.tensors import Column, Columns, Padding, concatenated, stacked
from mia.errors import InputError, MiaError, first_line
from mia.runtime import progress

MAX_BYTES = 8 * 10**9
_BATCH = 32
_MAX_EPOCHS, _IDLE_EPOCHS = 100, 10  # of a sampler: in all, and in a row without a new record
_MAX_DRAWS = 20  # per record and epoch, as a sampler may be endless

Part = tuple[Any, Columns, Entries]  # a batch, its tensors and its texts


def read(source: Any, name: str) -> tuple[Inputs, Inputs | None]:
    """The inputs and labels of a dataset, a loader, a list of records, `(X, y)` or `X` alone.

    `X` is a tensor, or a dict or tuple of tensors.
    """
    try:
        if torch.is_tensor(source) or isinstance(source, Mapping):
            return _read_tensors(source, name)
        if _is_pair(source):
            inputs, labels = _read_tensors(source[0], name)
            return inputs, labels if source[1] is None else labels_of(source[1])
        if isinstance(source, tuple) and source and torch.is_tensor(source[0]):
            raise InputError(
                f"{name} has {len(source)} parts. Give (X, y), as in ((ids, mask), y)."
            )
        loader = source if isinstance(source, data.DataLoader) else data.DataLoader(source)
        with own_random_state(0):
            return _read_loader(loader, name)
    except MiaError:
        raise
    except Exception as error:  # the user's dataset, sampler and collate_fn may raise anything
        raise InputError(
            f"Reading the {name} failed ({type(error).__name__}: {first_line(error)}). Give the "
            "loader that the model is evaluated with, and a collate_fn that pads if the records "
            "differ in size."
        ) from error


def paths_of(source: Any) -> list[str]:
    """Those of an image folder's records, through any loader and subsets. Otherwise none."""
    if isinstance(source, data.DataLoader):
        paths = paths_of(source.dataset)
        with own_random_state(0):
            return [paths[row] for row in _sampled_rows(source)] if paths else []
    if isinstance(source, data.Subset):
        paths = paths_of(source.dataset)
        return [paths[row] for row in source.indices] if paths else []
    if any(kind.__name__ == "DatasetFolder" for kind in type(source).__mro__):
        return [str(path) for path, _ in source.samples]
    return []


def _is_pair(source: Any) -> bool:
    if not isinstance(source, list | tuple) or len(source) != 2:
        return False
    return isinstance(source, tuple) or type(source[1]) not in (tuple, dict)


def _read_tensors(given: Any, name: str) -> tuple[Inputs, Inputs | None]:
    if isinstance(given, list):  # of records
        return read(data.DataLoader(given), name)  # type: ignore[arg-type]
    batch = (given,)  # so that no part of a tuple is taken for the label
    entries = entries_of(batch, name)
    _, columns, texts = _part(batch, entries, None, name)
    return inputs_and_labels(batch, columns, texts, name)


def _read_loader(loader: data.DataLoader, name: str) -> tuple[Inputs, Inputs | None]:
    dataset: Any = loader.dataset
    if isinstance(dataset, data.IterableDataset) or not hasattr(dataset, "__len__"):
        raise InputError(
            f"The dataset of {name} is a stream or has no length. Give its records as a list."
        )
    if type(loader).__iter__ is not data.DataLoader.__iter__:
        raise InputError(
            f"The {type(loader).__name__} of {name} makes its batches in a way of its own. Give a "
            "plain DataLoader whose collate_fn does the same."
        )
    if not (rows := _sampled_rows(loader)):
        raise InputError(f"The dataset of {name} is empty. Give some records.")
    parts, size = [], 0
    with progress.task(f"Reading the {name}", len(rows)) as advance:
        for count, part in _parts(loader, rows, name):
            # Projected from the largest batch so far, as all are padded to its size.
            size = max(size, sum(each.values.nbytes for each in part[1].values()) // count)
            if size * len(rows) > MAX_BYTES:
                raise InputError(
                    f"The dataset of {name} takes {size * len(rows) / 1e9:.1f} GB, and the limit "
                    f"is {MAX_BYTES / 1e9:g} GB. Give a random Subset. With only part of the "
                    "members, the shadow models train on fewer records, which can hide leakage."
                )
            parts.append(part)
            advance(count)
    columns = concatenated([part[1] for part in parts], f"batches of {name}")
    texts = {path: np.concatenate([part[2][path] for part in parts]) for path in parts[0][2]}
    batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", _BATCH)
    return inputs_and_labels(parts[0][0], columns, texts, name, batch_size)


def _sampled_rows(loader: data.DataLoader) -> list[int]:
    """Every row that the loader can draw, once.

    They keep the order of the user's own list of rows, as ids and groups follow that, or else the
    dataset's.
    """
    dataset: Any = loader.dataset
    sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    while type(sampler).__iter__ is data.BatchSampler.__iter__:
        sampler = sampler.sampler
    if type(sampler).__iter__ in (data.RandomSampler.__iter__, data.SequentialSampler.__iter__):
        return list(range(len(sampler.data_source)))
    if type(sampler).__iter__ is data.WeightedRandomSampler.__iter__:
        return sampler.weights.nonzero().flatten().tolist()
    if type(sampler).__iter__ is data.SubsetRandomSampler.__iter__:
        sampler = sampler.indices
    if isinstance(sampler, list | tuple | range | np.ndarray | torch.Tensor):
        listed = (int(row) % len(dataset) for rows in sampler for row in np.ravel(rows))
        return list(dict.fromkeys(listed))
    # Drawing from a copy leaves the sampler's own generator and epoch as they were.
    sampler = copy.deepcopy(sampler, {id(dataset): dataset})
    drawn, idle = np.zeros(len(dataset), bool), 0
    for _ in range(_MAX_EPOCHS):
        before = drawn.sum()
        for rows in islice(sampler, _MAX_DRAWS * len(dataset)):
            drawn[np.asarray(rows, np.int64)] = True
        idle = idle + 1 if drawn.sum() == before else 0
        if drawn.all() or idle == _IDLE_EPOCHS:
            break
    return np.flatnonzero(drawn).tolist()


def _parts(loader: data.DataLoader, rows: list[int], name: str) -> Iterator[tuple[int, Part]]:
    """Each part with the number of rows it took. All are read twice: augmentation may be rare."""
    dataset: Any = loader.dataset
    collate: Callable[[Any], Any] = loader.collate_fn

    def fetch(chunk: list[int]) -> list[Any]:
        if loader.batch_sampler is None:
            return [collate(_own(dataset[row])) for row in chunk]
        if getattr(dataset, "__getitems__", None):
            return dataset.__getitems__(chunk)
        return [dataset[row] for row in chunk]

    make, step = collate, _BATCH
    if loader.batch_sampler is None:  # the loader hands on whatever the dataset gives
        make = data.default_collate
        if isinstance(loader.sampler, data.BatchSampler):
            make, fetch = lambda batch: batch, lambda chunk: collate(dataset[chunk])
        elif _are_batches(fetch(rows[:_BATCH]), name):
            make, step = lambda batches: batches[0], 1
    pads = loader.batch_sampler is not None and collate is not data.default_collate
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        batch = make(_own(fetch(chunk)))
        part = _part(batch, entries_of(batch, name), len(chunk) if step > 1 else None, name)
        if pads:
            columns = _as_padded(part, [make(_own(fetch([row, row]))) for row in chunk], name)
        else:
            again = entries_of(make(_own(fetch(chunk))), name)
            same = all(_equal(each.values, again[path]) for path, each in part[1].items())
            columns = part[1] if same else None
        if columns is None:
            raise InputError(
                f"The dataset of {name} gives other tensors each time it is read. Random "
                "augmentation would hide leakage: give members and non-members the evaluation "
                "transform."
                + (" A collate_fn may pad records, but not sort or mix them." if pads else "")
            )
        yield len(chunk), (None if start else batch, columns, part[2])


def _own(items: Any) -> Any:
    """Some collate functions take the label out of the dataset's own dicts."""
    if isinstance(items, list):
        return [copy.copy(item) if isinstance(item, dict) else item for item in items]
    return copy.copy(items) if isinstance(items, dict) else items


def _are_batches(items: list[Any], name: str) -> bool:
    """Without a batch size, only the labels tell whether an item is one record or many."""
    entries = [list(entries_of(item, name).values()) for item in items]
    if any(entry.ndim == 0 for entry in entries[0]):
        return False
    if len(entries[0]) == 1:
        raise InputError(
            f"The loader of {name} has batch_size=None and no labels, so an item may be a record "
            "or a batch. Give a dataset of single records."
        )
    if len({len(entry) for entry in entries[0]}) > 1:
        return False
    last = [each[-1] for each in entries]
    return not all(torch.is_tensor(label) and is_one_hot(label[None]) for label in last)


def _part(batch: Any, entries: Entries, count: int | None, name: str) -> Part:
    lengths = {entry.shape[:1] for entry in entries.values()}
    if len(lengths) != 1 or lengths == {()} or (count and lengths != {(count,)}):
        shapes = ", ".join(str(tuple(entry.shape)) for entry in islice(entries.values(), 4))
        raise InputError(
            f"A batch of the {name} has the shapes {shapes}. Each must have one row per record, "
            "as with batch_first=True."
        )
    columns = {path: Column.of(each) for path, each in entries.items() if torch.is_tensor(each)}
    return batch, columns, {path: each for path, each in entries.items() if path not in columns}


def _as_padded(part: Part, alone: list[Any], name: str) -> Columns | None:
    """The batch's columns with their padding, if padding is all that collating together adds.

    `alone` has each record collated with itself, which a squeeze() leaves a batch.
    """
    records = [entries_of(batch, name) for batch in alone]
    for left in (False, True):
        columns = {}
        for path, whole in part[1].items():
            rows = [Column.of(record[path][:1]) for record in records]
            sizes = [row.values.numel() for row in rows]
            corner = whole.values[int(np.argmin(sizes))].flatten()[0 if left else -1]
            padding = Padding(float(corner), left) if len(set(sizes)) > 1 else None
            columns[path] = stacked(rows, padding)
        if all(_equal(columns[path].values, whole.values) for path, whole in part[1].items()):
            return columns
    return None


def _equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Up to the rounding by which a vectorised operation may differ between batch sizes."""
    if first.shape != second.shape or not first.is_floating_point():
        return torch.equal(first, second)
    return torch.equal(first, second) or torch.allclose(first, second, 1e-6, 1e-7, equal_nan=True)
