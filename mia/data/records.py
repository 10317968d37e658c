"""Labelled records, and what a source of them must offer."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from mia.arrays import Floats, Ints, Labels
from mia.data.modalities import modality_of
from mia.data.modalities.base import Features, Modality
from mia.data.modalities.distortions import Distortion
from mia.data.modalities.images import View, are_images
from mia.errors import InputError
from mia.stats.people import People
from mia.tasks.base import Task
from mia.tasks.choosing import task_named
from mia.tasks.classification import Classification


@dataclass(frozen=True, eq=False)
class Records:
    """Features with their labels. `from_labels` makes them."""

    features: Features
    labels: Labels  # indices into `classes`; for other tasks, one column for each of those
    ids: Ints  # stay with their rows through `take`
    classes: tuple[str, ...]  # the names of a model's outputs: all classes, present here or not
    person: Ints | None = field(default=None, kw_only=True)  # where people have several rows
    task: Task = field(default=Classification(), kw_only=True)

    @classmethod
    def from_labels(
        cls, features: Features, labels: Any, task: str | Task = "classification"
    ) -> "Records":
        """Number the rows in their order and the classes in sorted order.

        Args:
            features: A matrix, a DataFrame of numbers and `category` columns, or uint8 images.
            labels: One class a record, or for other tasks one column for each thing predicted.
            task: "classification", "regression" or "multilabel".

        Example:
            >>> Records.from_labels(np.eye(3), ["dog", "cat", "dog"]).classes
            ('cat', 'dog')
        """
        if len(features) != len(labels):
            raise InputError(f"There are {len(features):,} rows but {len(labels):,} labels.")
        values, names, fitted = task_named(task).labelled(labels)
        return cls(features, values, np.arange(len(values)), names, task=fitted)

    @classmethod
    def concatenate(cls, parts: Sequence["Records"]) -> "Records":
        persons = [part.person for part in parts if part.person is not None]
        return Records(
            parts[0].modality.joined([part.features for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.ids for part in parts]),
            parts[0].classes,
            person=np.concatenate(persons) if len(persons) == len(parts) else None,
            task=parts[0].task,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_features(self) -> bool:
        """Saved predictions may come without any."""
        return not self.modality.is_empty(self.features)

    @property
    def modality(self) -> Modality:
        return modality_of(self.features)

    @cached_property
    def people(self) -> People:
        return People.of(self.person, len(self))

    def take(self, rows: Ints | slice) -> "Records":
        features = self.modality.take(self.features, rows)
        person = None if self.person is None else self.person[rows]
        return Records(
            features, self.labels[rows], self.ids[rows], self.classes, person=person, task=self.task
        )

    def viewed(self, view: View | Distortion) -> "Records":
        """The same images, mirrored, shifted or distorted."""
        if view == View():
            return self
        return self.with_features(self.modality.viewed(self.features, view))

    def with_features(self, features: Features) -> "Records":
        return Records(
            features, self.labels, self.ids, self.classes, person=self.person, task=self.task
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that a model can see: features, labels, their order, the classes."""
        labels = self.task.content(self.labels)
        return digest(len(self.classes), *labels, *self.modality.content(self.features))

    def row_hashes(self) -> Ints:
        """Equal for rows with the same features and label, within this process."""
        return self.modality.row_hashes(self.features) + self.task.hashes(self.labels)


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


def membership_records(features: Floats, is_member: np.ndarray | None = None) -> Records:
    """A model's answers as records to classify. Queries, whose membership is unknown, get 0."""
    labels = (np.zeros(len(features)) if is_member is None else is_member).astype(np.int64)
    return Records(features, labels, np.arange(len(labels)), ("nonmember", "member"))
