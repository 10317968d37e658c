"""Records as a user holds them: kept as their model takes them, and read as features."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mia.adapters import wide
from mia.adapters.altering import CANNOT_ALTER, Altering
from mia.arrays import Ints
from mia.data.io import columns
from mia.data.modalities.base import Features
from mia.data.modalities.text import is_prose
from mia.data.modalities.texts import Texts
from mia.errors import InputError

_MIN_SIDE = 8  # of an image


def comes_from(thing: object, library: str) -> bool:
    """Without importing the library."""
    return any(f"{kind.__module__}.".startswith(f"{library}.") for kind in type(thing).__mro__)


@dataclass(frozen=True, eq=False)
class Inputs:
    values: Any  # an array, a frame, a series or a sparse matrix
    restore: Callable[[Any], Any] = lambda batch: batch  # to the type that was given
    # The loader's, if it pads: larger batches are padded further, which may change the answers.
    batch_size: int | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, given: Any) -> "Inputs":
        if comes_from(given, "torch"):
            return cls(given.detach().cpu().numpy(), given.new_tensor)
        if sparse.issparse(given):
            return cls(given.tocsr())
        if hasattr(given, "to_pandas"):
            given = given.to_pandas()
        if isinstance(given, pd.DataFrame | pd.Series | np.ndarray) and given.ndim:
            return cls(given)
        if not isinstance(given, list | tuple):
            raise InputError(
                f"Records cannot be a {type(given).__name__}. Give an array, a DataFrame or a "
                "torch dataset."
            )
        values = pd.Series(given, dtype=object).to_numpy()
        if given and isinstance(given[0], list | tuple | np.ndarray):
            return cls(
                pd.DataFrame(given).to_numpy() if np.ndim(given[0]) == 1 else np.array(given)
            )
        return (
            cls(values, np.ndarray.tolist)
            if given and isinstance(given[0], str | dict)
            else cls(np.array(given))
        )

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def width(self) -> int:
        """The cells that a record takes."""
        if sparse.issparse(self.values):
            return self.values.nnz // len(self) + 1
        return max(int(np.prod(self.values.shape[1:])), 1)

    def batch(self, rows: Ints) -> Any:
        """A copy, so that a model that writes to its input changes nothing."""
        return self.restore(getattr(self.values, "iloc", self.values)[rows])

    def take(self, rows: Ints) -> "Inputs":
        values = getattr(self.values, "iloc", self.values)[rows]
        return _Some(values, self.restore, self, rows, batch_size=self.batch_size)

    def joined(self, other: "Inputs", what: str) -> "Inputs":
        first, second = self.values, other.values
        framed = [isinstance(part, pd.DataFrame) for part in (first, second)]
        if all(framed) and (odd := set(first.columns) ^ set(second.columns)):
            raise InputError(
                f"Only one of the two sets of {what} has the column '{min(map(str, odd))}'. Give "
                "both the same columns."
            )
        if (
            first.shape[1:] != second.shape[1:]
            or framed[0] != framed[1]
            or sparse.issparse(first) != sparse.issparse(second)
        ):
            kinds = " and ".join(f"{type(part).__name__} {part.shape}" for part in (first, second))
            raise InputError(
                f"The two sets of {what} do not match: {kinds}. Give both in one form."
            )
        if all(framed):
            # Concatenating would turn categories into text unless both have the same ones.
            kinds_by_name = {
                name: pd.CategoricalDtype(
                    column.cat.categories.union(
                        pd.Index(second[name].dropna().unique().tolist()), sort=False
                    ),
                    column.cat.ordered,
                )
                for name, column in first.items()
                if isinstance(column.dtype, pd.CategoricalDtype)
            }
            return Inputs(
                pd.concat([part[first.columns].astype(kinds_by_name) for part in (first, second)])
            )
        if isinstance(first, pd.Series):
            return Inputs(pd.concat([first, pd.Series(second, name=first.name)]))
        join = sparse.vstack if sparse.issparse(first) else np.concatenate
        return Inputs(join([first, second]), self.restore)

    def without(self, column: Any) -> "Inputs":
        return Inputs(self.values.drop(columns=column))

    def features(self) -> Features:
        """For the attacks. Strings that are no text, such as ids, give none."""
        values = self.values
        if self.are_strings and is_prose(np.asarray(values)):
            return Texts.of(pd.Series(np.asarray(values)).fillna("").map(str))
        if self.is_images:
            low, span = self._range
            pixels = np.empty(self._channels_last(values).shape, np.uint8)
            for image, target in zip(self._channels_last(values), pixels, strict=True):
                target[...] = np.rint((image - low) * (255 / span))
            return pixels
        if isinstance(values, np.ndarray) and values.dtype.names:
            values = pd.DataFrame(values)
        if values.ndim == 1 and isinstance(np.asarray(values)[0], dict):
            values = _from_dicts(list(values))
        if sparse.issparse(values):
            if wide.is_wide(values):
                return wide.narrowed(values)
            values = values.astype(np.float32).toarray()
        if values.ndim == 1 and not pd.api.types.is_numeric_dtype(values):
            return np.zeros((len(self), 0), np.float32)
        if not isinstance(values, pd.DataFrame):
            values = np.asarray(values).reshape(len(self), -1)
            if values.dtype.kind in "biuf":
                finite = np.abs(values) <= np.finfo(np.float32).max
                return np.where(finite, values, np.nan).astype(np.float32)
        frame = pd.DataFrame(values).reset_index(drop=True)
        return pd.DataFrame(
            {str(name): _feature(column) for name, column in frame.items()}, frame.index
        )

    def altered(self, rows: Ints, before: Features, after: Features) -> "Inputs":
        """These records, with the changes that an attack has made to their features."""
        if self.is_images:
            return self.of_pixels(np.asarray(after))
        if isinstance(after, Texts):
            return Inputs.of(after.strings)
        values = self._altering.rows(rows, before, after)
        if sparse.issparse(self.values):
            return Inputs(type(self.values)(values))
        if isinstance(values, np.ndarray):
            values = values.reshape(-1, *self.values.shape[1:])
        return Inputs(values, self.restore)

    @cached_property
    def _altering(self) -> Altering:
        values = self.values
        if sparse.issparse(values) and not wide.is_wide(values):
            values = values.toarray()
        if isinstance(values, np.ndarray) and values.size and not values.dtype.names:
            if values.ndim > 1 or values.dtype.kind in "biuf":
                values = values.reshape(len(self), -1)
                return Altering(values, Inputs(values).features())
        elif isinstance(values, pd.DataFrame):
            return Altering(values, self.features())
        raise InputError(CANNOT_ALTER)

    @property
    def are_strings(self) -> bool:
        return self.values.ndim == 1 and pd.api.types.infer_dtype(self.values) == "string"

    @property
    def is_images(self) -> bool:
        if not isinstance(self.values, np.ndarray) or self.values.ndim != 4:
            return False
        _, height, width, channels = self._channels_last(self.values).shape
        return channels in (1, 3) and min(height, width) >= _MIN_SIDE

    def of_pixels(self, pixels: np.ndarray) -> "Inputs":
        """The inverse of `features`, for mirrored and distorted images."""
        low, span = self._range
        values = low + pixels * (span / 255)
        if self._channels_first:
            values = values.transpose(0, 3, 1, 2)
        return Inputs(np.ascontiguousarray(values, self.values.dtype), self.restore)

    @property
    def _channels_first(self) -> bool:
        return self.values.shape[1] in (1, 3)

    def _channels_last(self, images: np.ndarray) -> np.ndarray:
        return images.transpose(0, 2, 3, 1) if self._channels_first else images

    @cached_property
    def _range(self) -> tuple[np.ndarray, np.ndarray]:
        """Per channel. Of normalised 8-bit images that use their range, it recovers the pixels."""
        images = self._channels_last(self.values)
        if images.dtype == np.uint8:
            return np.zeros(1, np.float32), np.full(1, 255, np.float32)
        low, high = (end(images, axis=(0, 1, 2)).astype(np.float32) for end in (np.min, np.max))
        return low, np.where(high > low, high - low, np.float32(1))


@dataclass(frozen=True, eq=False)
class _Some(Inputs):
    """Some rows of inputs of any kind, which reach a model exactly as they did among all."""

    whole: Any = None
    rows: Any = None

    @property
    def width(self) -> int:
        return self.whole.width

    def batch(self, rows: Ints) -> Any:
        return self.whole.batch(self.rows[rows])

    def altered(self, rows: Ints, before: Features, after: Features) -> Inputs:
        return self.whole.altered(self.rows[rows], before, after)


def _from_dicts(records: list[dict[Any, Any]]) -> Any:
    """A table, or where the keys are as many as words, a sparse matrix."""
    from sklearn.feature_extraction import DictVectorizer

    if len(set().union(*records)) <= wide.MAX_COLUMNS:
        return pd.json_normalize(records)
    named = ({str(key): value for key, value in record.items()} for record in records)
    return DictVectorizer(dtype=np.float32).fit_transform(named)


def _feature(column: pd.Series) -> pd.Series:
    try:
        return columns.from_typed(column.replace([np.inf, -np.inf], np.nan))
    except InputError:  # the model took it, so it is no error
        return columns.as_categories(column)
