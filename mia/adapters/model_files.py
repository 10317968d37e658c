"""Load a user's model from a file. Only a pickle runs code, and only if the user asks for it."""

import pickle
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from mia.adapters.base import MAX_BYTES, RUNS_CODE, adapter_kinds
from mia.errors import InputError, MiaError, first_line

_PICKLES = (".pkl", ".pickle", ".joblib")


def is_of_hugging_face(model: Path) -> bool:
    """A folder, or what can only be a name on the hub."""
    known = [*_PICKLES, *(suffix for kind in adapter_kinds() for suffix in kind.suffixes)]
    is_name = (
        re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", str(model)) and model.suffix.lower() not in known
    )
    return model.is_dir() or bool(is_name and not model.exists())


def load_model(file: Path, run_code: bool) -> Any:
    if not file.is_file():
        raise InputError(f"There is no model file or folder at {file}.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{file} is over the limit of {MAX_BYTES / 1e9:g} GB. Audit its saved predictions."
        )
    try:
        return _load(file, run_code)
    except MiaError:
        raise
    except Exception as error:  # a damaged file can raise nearly any
        raise InputError(f"Cannot load the model {file}: {first_line(error)}") from error


def save_model(model: Any, file: Path) -> None:
    if file.suffix == ".cbm":
        model.save_model(str(file))
    elif file.suffix == ".skops":
        import skops.io

        skops.io.dump(model, file)
    else:
        file.write_bytes(pickle.dumps(model))


def match_inputs(names: list[str], columns: list[str]) -> list[str]:
    """The column for each of a model's inputs, or the input's name if no single column fits."""
    found = {name: name for name in names if name in columns}
    for spell in (_folded, _renamed, lambda name: _renamed(_folded(name))):
        free = defaultdict(list)
        taken = set(found.values())
        for column in columns:
            if column not in taken:
                free[spell(column)].append(column)
        for name in names:
            if name not in found and len(free[spell(name)]) == 1:
                found[name] = free[spell(name)].pop()
    return [found.get(name, name) for name in names]


def _folded(name: str) -> str:
    return name.strip().casefold()


def _renamed(name: str) -> str:
    """As skl2onnx makes an identifier of it."""
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)


def _load(file: Path, run_code: bool) -> Any:
    suffix = file.suffix.lower()
    loaders = {known: kind for kind in adapter_kinds() for known in vars(kind).get("suffixes", ())}
    if suffix in loaders:
        return loaders[suffix].load(file, run_code)
    if suffix not in _PICKLES:
        known = ", ".join([*sorted(loaders), *_PICKLES])
        raise InputError(f"{file} is of no known kind. Give a file that ends in one of {known}.")
    if not run_code:
        raise InputError(f"{file} is a pickle, and loading one runs code. {RUNS_CODE}")
    import joblib

    return joblib.load(file)
