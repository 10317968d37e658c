"""Load a skops file, if all that it can do is what scikit-learn's own models do."""

import importlib
import inspect
import io
import json
import sys
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.svm._base import BaseLibSVM
from sklearn.tree import BaseDecisionTree
from sklearn.tree._tree import Tree
from sklearn.utils import check_array

from mia.adapters.scikit_learn.skops_indices import check_indices
from mia.adapters.scikit_learn.skops_types import TRUSTED
from mia.errors import InputError, first_line

_PLAIN = (str, bytes, int, float, np.generic, type(None), type, ModuleType)
_METHOD_NAMES = ("stack_method_", "response_method", "_response_method")
_RESPONSES = ("auto", "decision_function", "predict", "predict_log_proba", "predict_proba")
_TORCH_SHIM = "sklearn.externals.array_api_compat.torch"
_ARRAY_CHECKS = {"dtype", "ensure_all_finite", "force_all_finite"}


class UntrustedError(Exception):
    """Its message names the part of the file that could run code."""


def _skops() -> Any:
    """It lists scikit-learn's estimators by importing every module, one of which imports torch."""
    hidden = sys.modules.setdefault(_TORCH_SHIM, None) is None  # type: ignore[arg-type]
    try:
        return importlib.import_module("skops.io")
    finally:
        if hidden:
            del sys.modules[_TORCH_SHIM]


def load_skops(file: Path, run_code: bool, max_bytes: int) -> Any:
    content = file.read_bytes()  # once, so that what is loaded is what was checked
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
            raise InputError(
                f"{file} unpacks to over the limit of {max_bytes / 1e9:g} GB. Audit its saved "
                "predictions."
            )
        names = _skops().get_untrusted_types(data=content)
        if not run_code and (unknown := _unknown(names, json.loads(archive.read("schema.json")))):
            raise UntrustedError(", ".join(unknown))
    model = _skops().loads(content, trusted=names)
    parts = list(_parts(model, {}))
    if not run_code:
        _check_trees_are_owned(model, parts)
        for part in parts:
            _check_calls(part)
            if "memory" in _attributes(part):
                part.memory = None  # refitting a pipeline would load pickles from that folder
    for part in parts:
        try:
            check_indices(part)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{file} is damaged or was altered. In its {type(part).__name__}: "
                f"{first_line(error)}. Save the model again."
            ) from error
    return model


def _unknown(names: list[str], schema: Any) -> list[str]:
    """Those of the names that are not trusted, or not with the loader that the file asks for."""
    uses, waiting = set(), [schema]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            if "__loader__" in item:
                name = f"{item.get('__module__')}.{item.get('__class__')}"
                uses.add((name, str(item["__loader__"])))
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
    trusted = {name for name, _ in uses & TRUSTED} - {name for name, _ in uses - TRUSTED}
    return [name for name in names if name not in trusted]


def _parts(item: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """Every object in a model, each after those that it holds."""
    if isinstance(item, _PLAIN) or id(item) in seen:
        return
    seen[id(item)] = item
    for child in _children(item):
        yield from _parts(child, seen)
    yield item


def _children(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, list | tuple | set | frozenset):
        return list(item)
    if isinstance(item, np.ndarray):
        return list(np.asarray(item).flat) if item.dtype == object else []
    if isinstance(item, partial):
        return [item.args, item.keywords, *vars(item).values()]
    return list(_attributes(item).values())


def _attributes(item: Any) -> dict[Any, Any]:
    return getattr(item, "__dict__", {})


def _check_trees_are_owned(model: Any, parts: list[Any]) -> None:
    """A bare tree in a model's place would be given records of any width."""
    held = [model]
    for part in parts:
        if isinstance(part, BaseDecisionTree):
            held += [value for name, value in vars(part).items() if name != "tree_"]
        elif not isinstance(part, list) or not all(type(each) is TreePredictor for each in part):
            held += _children(part)
    if any(isinstance(each, Tree | TreePredictor) for each in held):
        raise UntrustedError("a tree outside its estimator")


def _check_calls(part: Any) -> None:
    """Trusted types still call what their attributes name."""
    kind = type(part).__name__
    if isinstance(part, partial) and not _only_checks_arrays(part):
        raise UntrustedError("functools.partial")
    if isinstance(part, BaseLibSVM) and callable(part.kernel):
        raise UntrustedError(f"a function as the kernel of its {kind}")
    for name, value in _attributes(part).items():
        own = type(inspect.getattr_static(type(part), name, None))
        if hasattr(own, "__get__") and not hasattr(own, "__set__"):
            raise UntrustedError(f"a replacement for the method {kind}.{name}")
        if name in _METHOD_NAMES and value is not None:
            for method in [value] if isinstance(value, str) else value:
                if method not in (*_RESPONSES, None):
                    raise UntrustedError(f"the method name '{method}' in its {kind}")
        if name == "input" and value != "content":
            raise UntrustedError(f"a {kind} that opens the files named in the records")
        if name in ("kw_args", "inv_kw_args") and "out" in (value or {}):
            raise UntrustedError(f"a {kind} that writes into an array")
        if name in ("param_grid", "param_distributions"):
            for grid in [value] if isinstance(value, dict) else value:
                for key in grid:
                    if key.rpartition("__")[2] in ("memory", "input"):
                        raise UntrustedError(f"a search over '{key}'")


def _only_checks_arrays(function: partial[Any]) -> bool:
    """As in HistGradientBoosting with categories."""
    return (
        function.func is check_array
        and not function.args
        and set(function.keywords) <= _ARRAY_CHECKS
    )
