"""Estimators, at any depth, that keep training rows, or their words, categories or counts."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial, update_wrapper
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mia.adapters.base import adapter_of
from mia.adapters.leaves import MAX_CELLS, Leaves, shares_of
from mia.adapters.scikit_learn.parts import fitted_parts
from mia.arrays import Floats, Ints, Labels, Mask
from mia.tasks.base import Task

# Of neighbours, support vector machines, Gaussian processes, kernel methods and label spreading.
_ROWS = ("_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_")
_ASKED = ("predict", "predict_proba", "decision_function", "transform", "kneighbors")
_MISSING = -1234.5


class _Reader(NamedTuple):
    kind: str  # "rows", "words", "categories" or "leaves"
    read: Callable[[Any], Any]  # a batch, as it reaches the part


def kinds_kept(model: Any) -> set[str]:
    return {reader.kind for _, reader in _holders_in(model)}


def _holders_in(model: Any) -> list[tuple[Any, _Reader]]:
    parts = fitted_parts(model, is_whole=lambda part: bool(adapter_of(part).leaf_reader()))
    return [(part, reader) for part in parts if (reader := _reader_of(part))]


def _reader_of(part: Any) -> _Reader | None:
    if leaves := adapter_of(part).leaf_reader():
        return _Reader("leaves", leaves)
    if _keeps_words(part):
        return _Reader("words", lambda texts: _words_of(texts, part))
    if _is_auto(getattr(part, "categories", None)) and hasattr(part, "categories_"):
        return _Reader("categories", lambda table: _categories_of(table, part))
    if (rows := _rows_of(part)) is not None:
        return _Reader("rows", lambda given: _gaps(given, rows))
    return None


def _is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _keeps_words(part: Any) -> bool:
    return hasattr(part, "build_analyzer") and getattr(part, "fixed_vocabulary_", True) is False


def _rows_of(part: Any) -> Any:
    own = getattr(part, "__dict__", {})
    # With a precomputed kernel or metric, the columns are no features.
    if any(
        isinstance(value := own.get(key), str) and value == "precomputed"
        for key in ("kernel", "metric")
    ):
        return None
    names = ["components_"] if "component_indices_" in own else _ROWS  # Nystroem's are rows
    kept = (own.get(name) for name in names)
    return next((rows for rows in kept if np.ndim(rows) == 2 and np.shape(rows)[0]), None)  # type: ignore[arg-type]


def traces_in(model: Any, task: Task, batches: Iterable[Any], labels: Labels) -> Floats:
    """The records are read in the form in which they reach each part, after any encoding."""
    read: dict[_Reader, list[Any]] = defaultdict(list)
    count = n_batches = 0
    for size, reached in _reaching(model, task, batches):
        count, n_batches = count + size, n_batches + 1
        for reader, given in reached.items():
            if _count(given) == size:  # an imputer asks its parts about some rows only
                found = reader.read(given)
                if isinstance(found, Leaves):
                    found = found.labelled(labels[count - size : count])
                read[reader].append(found)
        trees = [own for reader, own in read.items() if reader.kind == "leaves"]
        for own in trees:  # the fewer the records, the more trees fit in memory
            own[:] = [part.first(max(MAX_CELLS // (count * len(trees)), 1)) for part in own]
    by_kind = defaultdict(list)
    for reader, parts in read.items():
        if len(parts) == n_batches:  # or the model does not use that part for all records
            by_kind[reader.kind].append(parts)
    columns = [_by_words(parts) for parts in by_kind["words"] + by_kind["categories"]]
    if gaps := [np.concatenate(parts) for parts in by_kind["rows"]]:
        columns.insert(0, -np.log(np.min(gaps, axis=0).clip(1e-6, 1)))
    if by_kind["leaves"]:
        columns += shares_of(
            [Leaves.beside(parts) for parts in zip(*by_kind["leaves"], strict=True)]
        )
    return np.column_stack([each for each in columns if np.ptp(each)] or [np.zeros(count)])


def _reaching(
    model: Any, task: Task, batches: Iterable[Any]
) -> Iterator[tuple[int, dict[_Reader, Any]]]:
    """For each batch, its size and what each part is given. A copy of the model is asked."""
    import joblib

    if reader := adapter_of(model).leaf_reader() and _reader_of(model):
        yield from ((_count(batch), {reader: batch}) for batch in batches)
        return
    model, reached = copy.deepcopy(model), dict[_Reader, Any]()

    def noting(reader: _Reader, method: Any, X: Any, *more: Any, **options: Any) -> Any:
        reached.setdefault(reader, X)
        return method(X, *more, **options)

    for part, reader in _holders_in(model):
        for name in filter(partial(hasattr, part), _ASKED):
            method = getattr(part, name)
            setattr(part, name, update_wrapper(partial(noting, reader, method), method))
    predict = adapter_of(model).predictor(task)
    for batch in batches:
        reached.clear()
        with joblib.parallel_config("sequential"):
            size = len(predict(batch))
        yield size, dict(reached)


def _count(batch: Any) -> int:
    return batch.shape[0] if sparse.issparse(batch) else len(batch)


class _Uses(NamedTuple):
    """Of words or categories, one entry a use."""

    rows: Ints  # in the batch
    words: Ints  # their hashes
    are_known: Mask
    size: int  # of the batch


def _words_of(texts: Iterable[str], vectoriser: Any) -> _Uses:
    each = list(map(set, map(vectoriser.build_analyzer(), texts)))
    words = pd.Index([word for own in each for word in own], dtype=object)
    rows = np.repeat(np.arange(len(each)), list(map(len, each)))
    known = np.array([word in vectoriser.vocabulary_ for word in words], bool)
    return _Uses(rows, _hashes(words), known, len(each))


def _categories_of(given: Any, encoder: Any) -> _Uses:
    table = np.asarray(given, object)
    columns = [pd.Index(column, dtype=object) for column in table.T]
    words = np.concatenate([_hashes(column) + at for at, column in enumerate(columns)])
    known = [own.isin(kept) for own, kept in zip(columns, encoder.categories_, strict=True)]
    return _Uses(
        np.tile(np.arange(len(table)), len(columns)), words, np.concatenate(known), len(table)
    )


def _hashes(words: pd.Index) -> Ints:
    return pd.util.hash_array(words.to_numpy()).view(np.int64)


def _by_words(batches: list[_Uses]) -> Floats:
    """A word that few of these records have, and that the model knows, points to them."""
    starts = np.cumsum([0, *(each.size for each in batches)])
    rows = np.concatenate([each.rows + start for each, start in zip(batches, starts, strict=False)])
    word = pd.factorize(np.concatenate([each.words for each in batches]))[0]
    counts, known = np.bincount(word)[word], np.concatenate([each.are_known for each in batches])
    usual = np.bincount(counts, known)[counts] / np.bincount(counts)[counts]
    return np.bincount(rows, (known - usual) / counts, starts[-1]).astype(np.float64)


def _gaps(given: Any, stored: Any) -> Floats:
    """As shares of the stored rows' size."""
    from sklearn.metrics import pairwise_distances_argmin
    from sklearn.utils.extmath import row_norms

    if sparse.issparse(given) or sparse.issparse(stored):
        given, stored = (sparse.csr_matrix(each, dtype=np.float64) for each in (given, stored))
    else:
        given, stored = (
            np.nan_to_num(np.asarray(each, np.float64), nan=_MISSING) for each in (given, stored)
        )
        given, stored = given - (centre := stored.mean(axis=0)), stored - centre
    nearest = stored[pairwise_distances_argmin(given, stored)]
    return row_norms(given - nearest) / (row_norms(stored).mean() or 1)
