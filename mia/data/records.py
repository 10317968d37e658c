"""Labelled records, and what a source of them must offer."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd

from mia.arrays import Ints
from mia.data.distortions import Distortion
from mia.data.images import ImageFiles, View, are_images, viewed
from mia.errors import InputError
from mia.stats.people import People

# A matrix of numbers, or a frame whose columns hold numbers or pandas categories.
Table: TypeAlias = np.ndarray | pd.DataFrame
Features: TypeAlias = Table | ImageFiles  # an array may hold images too


@dataclass(frozen=True, eq=False)
class Records:
    features: Features
    labels: Ints  # indices into `classes`
    ids: Ints  # stay with their rows through `take`
    classes: tuple[str, ...]  # those of the whole dataset, present here or not
    person: Ints | None = field(default=None, kw_only=True)  # where people have several rows

    @classmethod
    def from_labels(cls, features: Features, labels: Any) -> "Records":
        """Number the rows in their order and the classes in sorted order."""
        if len(features) != len(labels):
            raise InputError(f"There are {len(features):,} rows but {len(labels):,} labels.")
        codes, classes = pd.factorize(pd.Series(labels), sort=True)
        if len(classes) < 2 or (codes < 0).any():
            raise InputError("Every record needs a label, and the labels need two classes or more.")
        return cls(features, codes, np.arange(len(codes)), tuple(map(str, classes)))

    @classmethod
    def concatenate(cls, parts: Sequence["Records"]) -> "Records":
        persons = [part.person for part in parts if part.person is not None]
        return Records(
            _concatenated([part.features for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.ids for part in parts]),
            parts[0].classes,
            person=np.concatenate(persons) if len(persons) == len(parts) else None,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_features(self) -> bool:
        """Saved predictions may come without any."""
        return isinstance(self.features, ImageFiles) or self.features.shape[1] > 0

    @cached_property
    def people(self) -> People:
        return People.of(self.person, len(self))

    def take(self, rows: Ints | slice) -> "Records":
        if isinstance(self.features, pd.DataFrame):
            # The old index would tell an attack where each row came from.
            features = self.features.iloc[rows].reset_index(drop=True)
        else:
            features = self.features[rows]
        person = None if self.person is None else self.person[rows]
        return Records(features, self.labels[rows], self.ids[rows], self.classes, person=person)

    def viewed(self, view: View | Distortion) -> "Records":
        """The same images, mirrored, shifted or distorted."""
        if view == View():
            return self
        features = viewed(self.features, view)
        return Records(features, self.labels, self.ids, self.classes, person=self.person)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that a model can see: features, labels, their order, the classes."""
        parts: list[Any] = [len(self.classes), self.labels.astype(np.int64)]
        if isinstance(files := self.features, ImageFiles):
            return digest(*parts, files.hashes, files.size, tuple(files.view))
        if not isinstance(self.features, pd.DataFrame):
            return digest(*parts, self.features)
        for _, column in self.features.items():
            if is_categorical(column):
                parts += [column.cat.categories.tolist(), column.cat.codes.to_numpy(np.int64)]
            else:
                parts.append(column.to_numpy())
        return digest(*parts)

    def row_hashes(self) -> Ints:
        """Equal for rows with the same features and label, within this process."""
        if isinstance(self.features, pd.DataFrame):
            rows = pd.util.hash_pandas_object(self.features, index=False).to_numpy().view(np.int64)
        elif isinstance(self.features, ImageFiles):
            rows = self.features.hashes
        else:
            rows = np.array([hash(row.tobytes()) for row in self.features], dtype=np.int64)
        return rows + self.labels


@dataclass(frozen=True, eq=False)
class Collection(Records):
    """A dataset's training set, then its test set. Records taken from it forget which is which."""

    n_train: int
    sets_may_differ: bool  # in distribution, as when they were gathered apart

    @classmethod
    def of(
        cls, train: Sequence[tuple[Any, Any]], test: tuple[Any, Any], classes: Sequence[str]
    ) -> "Collection":
        """From (pixels, labels) batches that were drawn from one pool."""
        pixels, labels = map(np.concatenate, zip(*train, test, strict=True))
        known = np.isin(labels, np.arange(len(classes))).all()
        if not are_images(pixels) or len(pixels) != len(labels) or not known:
            raise InputError("The dataset's images and labels do not match. Get its files anew.")
        n, pixels = len(labels), np.ascontiguousarray(pixels)
        return cls(
            pixels, labels.astype(np.int64), np.arange(n), tuple(classes), n - len(test[1]), False
        )


@runtime_checkable
class Dataset(Protocol):
    def load(self, data_dir: Path) -> Records:
        """Read the records, from `data_dir/<dataset name>/` if they are kept in files."""


def as_table(features: Features) -> Table:
    """Images in memory become one row of pixels each."""
    if isinstance(features, ImageFiles):
        raise InputError(
            "Folders of images need networks for images, as in target=resnet18 regressor=frozen."
        )
    return features.reshape(len(features), -1) if are_images(features) else features


def _concatenated(blocks: list[Any]) -> Features:
    if isinstance(blocks[0], pd.DataFrame):
        return pd.concat(blocks, ignore_index=True)
    if isinstance(blocks[0], ImageFiles):
        return ImageFiles.concatenate(blocks)
    return np.concatenate(blocks)


def is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def with_text_categories(column: pd.Series) -> pd.Series:
    """Not `astype("str")` alone, which spells the category 1 as '1.0' if any value is missing."""
    names = column.cat.categories
    return column if names.dtype == "str" else column.cat.rename_categories(names.astype("str"))


def digest(*parts: Any) -> str:
    """SHA-256 of arrays, by type, shape and content, and of plain values."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            if part.dtype.hasobject:  # the bytes would be addresses
                raise InputError("Features must be numbers or pandas categories, not objects.")
            sha.update(f"{part.dtype.str}{part.shape}".encode())
            sha.update(np.ascontiguousarray(part).data)
        else:
            sha.update(f"{part!r};".encode())
    return sha.hexdigest()
