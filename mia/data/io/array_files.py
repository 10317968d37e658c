"""NumPy's files, and Parquet's columns of lists, as tables. A matrix `p` gives `p_0`, `p_1`, ..."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from mia.errors import InputError

MEMBER_COLUMN = "member"  # made for an npz file that keeps the two sides in arrays of their own

_SIDES = {
    "train": 1, "training": 1, "member": 1, "members": 1, "in": 1,
    "test": 0, "testing": 0, "holdout": 0, "nonmember": 0, "nonmembers": 0, "out": 0,
}  # fmt: skip
_SIDE = re.compile(rf"^({'|'.join(_SIDES)})_(.+)$|^(.+)_({'|'.join(_SIDES)})$", re.IGNORECASE)


def read_npy(path: Path) -> pd.DataFrame:
    """Its columns are named by their numbers, unless it has fields."""
    with path.open("rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    if not array.ndim:
        raise InputError(f"{path} holds a single value. It needs one row per record.")
    if array.dtype.names:
        return _table({name: array[name] for name in array.dtype.names})
    return pd.DataFrame(array.reshape(len(array), -1))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))


def read_npz(path: Path) -> pd.DataFrame:
    arrays = read_arrays(path)
    sides = _by_side(arrays) or [arrays]
    for side in sides:
        lengths = {array.shape[:1] for array in side.values()}
        if len(lengths) != 1 or lengths == {()}:
            shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
            raise InputError(f"Each array in {path} needs one row per record. They are: {shapes}.")
    if len(sides) == 1:
        return _table(arrays)
    members, others = map(_table, sides)
    if set(members) != set(others):
        raise InputError(f"The train and test arrays in {path} differ in width. Save them alike.")
    parts = members.assign(**{MEMBER_COLUMN: 1}), others.assign(**{MEMBER_COLUMN: 0})
    return pd.concat(parts, ignore_index=True)


def with_lists_spread(frame: pd.DataFrame) -> pd.DataFrame:
    """Only lists of numbers that all have one length."""
    parts = []
    for name, column in frame.items():
        parts.append(column)
        if column.dtype == object and len(column) and isinstance(column.iloc[0], np.ndarray):
            shapes = set(map(np.shape, column))
            if len(shapes) == 1 and column.iloc[0].dtype.kind in "biuf":
                parts[-1] = _table({str(name): np.stack(column.to_numpy())})
    return pd.concat(parts, axis=1) if any(part.ndim > 1 for part in parts) else frame


def _by_side(arrays: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """The members' and the others', if all are named in pairs such as y_train and y_test."""
    members: dict[str, np.ndarray] = {}
    others: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        if not (match := _SIDE.match(name)):
            return []
        side = members if _SIDES[(match[1] or match[4]).lower()] else others
        side[match[2] or match[3]] = array
    is_paired = members.keys() == others.keys() and 2 * len(members) == len(arrays)
    return [members, others] if members and is_paired else []


def _table(arrays: dict[str, np.ndarray]) -> pd.DataFrame:
    frames = [
        pd.DataFrame({name: array})
        if array.ndim == 1
        else pd.DataFrame(array.reshape(len(array), -1)).add_prefix(f"{name}_")
        for name, array in arrays.items()
    ]
    return pd.concat(frames, axis=1)
