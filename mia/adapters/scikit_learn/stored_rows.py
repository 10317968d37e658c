"""Estimators that keep training rows or their words, however deep inside a model."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from scipy import sparse

from mia.adapters.inputs import comes_from
from mia.arrays import Floats

# Of neighbours, support vector machines, Gaussian processes, kernel methods and label spreading.
_ROWS = ("_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_")
_ASKED = ("predict", "predict_proba", "decision_function", "transform", "kneighbors")
_MISSING = -1234.5


def holders_in(model: Any) -> list[Any]:
    return [
        part for part in _parts(model, set()) if _keeps_words(part) or _rows_of(part) is not None
    ]


def _parts(thing: Any, seen: set[int]) -> Iterator[Any]:
    if id(thing) in seen:
        return
    seen.add(id(thing))
    inner: Iterable[Any]
    if isinstance(thing, list | tuple) or (isinstance(thing, np.ndarray) and thing.dtype == object):
        inner = thing.flat if isinstance(thing, np.ndarray) else thing
    elif isinstance(thing, dict):
        inner = thing.values()
    elif comes_from(thing, "sklearn") or hasattr(thing, "predict"):
        yield thing
        inner = getattr(thing, "__dict__", {}).values()
    else:
        return
    for each in inner:
        if not isinstance(each, str | int | float | np.generic):
            yield from _parts(each, seen)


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


def nearness(
    model: Any, predictor: Callable[[Any], Callable[[Any], Any]]
) -> Callable[[Any], Floats]:
    """From a batch to each record's least distance from a stored row, as minus its logarithm.

    A copy of the model is asked, so the records are compared in the form in which they reach the
    part that stores rows, after any scaling or encoding.
    """
    import joblib

    model, reached = copy.deepcopy(model), dict[int, Any]()
    holders = holders_in(model)

    def noting(number: int, method: Callable[..., Any], X: Any, *more: Any, **options: Any) -> Any:
        reached.setdefault(number, X)
        return method(X, *more, **options)

    for number, part in enumerate(holders):
        for name in filter(partial(hasattr, part), _ASKED):
            method = getattr(part, name)
            setattr(part, name, update_wrapper(partial(noting, number, method), method))
    predict = predictor(model)

    def of(batch: Any) -> Floats:
        reached.clear()
        with joblib.parallel_config("sequential"):
            count = len(predict(batch))
        least, by_words = np.ones(count), np.zeros(count)
        for number, given in reached.items():
            if _keeps_words(part := holders[number]):
                by_words += _by_words(list(given), part)
            elif len(gaps := _gaps(given, _rows_of(part))) == count:
                least = np.minimum(least, gaps)
        return by_words - np.log(least.clip(min=1e-6))

    return of


def _by_words(texts: list[str], vectoriser: Any) -> Floats:
    """A word that few of these texts have, and that is in the vocabulary, points to them."""
    from sklearn.feature_extraction.text import CountVectorizer

    words = CountVectorizer(analyzer=vectoriser.build_analyzer(), binary=True)
    uses = words.fit_transform(texts)
    is_kept = np.array([word in vectoriser.vocabulary_ for word in words.get_feature_names_out()])
    counts = np.asarray(uses.sum(axis=0)).ravel()
    usual = np.bincount(counts, is_kept)[counts] / np.bincount(counts)[counts]
    return uses @ ((is_kept - usual) / counts)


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
