"""Noisy copies of records, and a model's votes on them.

Copy j of every record is mixed with the same donor in the same way. So the votes are one fixed
function of the record, and what they are on other records says what to expect of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mia.arrays import Floats, Ints
from mia.data.modalities.base import Features
from mia.data.modalities.encoding import TableFeatures, as_table
from mia.data.modalities.images import ImageFiles
from mia.data.modalities.texts import Texts
from mia.data.records import Records, digest
from mia.runtime import progress
from mia.runtime.seeds import derive_rng

_VERSION = 1
_BYTES_PER_BATCH = 1 << 25  # of images

type _Mix = Callable[[Features, Ints], Features]  # of some rows, each with the number of its copy


@dataclass(frozen=True, eq=False)
class Noise:
    donors: Records
    level: float  # the share of a copy that comes from donors
    n_copies: int
    seed: int

    @cached_property
    def fingerprint(self) -> str:
        return digest(_VERSION, self.donors.fingerprint, self.level, self.n_copies, self.seed)

    def votes(self, logits: Callable[[Records], Floats], records: Records) -> Ints:
        """(records, classes): how many copies of each record get each class."""
        votes = np.zeros((len(records), len(records.classes)), np.int32)
        size = records.modality.batch_size(records.features)
        if records.modality.has_pixels:
            size = min(size, max(_BYTES_PER_BATCH // _decoded(records.take(slice(1))).nbytes, 1))
        with progress.task(
            "Asking about noisy copies", len(records) * self.n_copies, announce=False
        ) as advance:
            for start in range(0, len(records), size):
                part = records.take(slice(start, start + size))
                part = part.with_features(_decoded(part)) if part.modality.has_pixels else part
                for first in range(0, count := len(part) * self.n_copies, size):
                    copy, rows = np.divmod(np.arange(first, min(first + size, count)), len(part))
                    batch = part.take(rows)
                    batch = batch.with_features(self.mixed(batch.features, copy))
                    np.add.at(votes, (start + rows, logits(batch).argmax(axis=1)), 1)
                    advance(len(rows))
        return votes

    @cached_property
    def mixed(self) -> _Mix:
        rng = derive_rng(self.seed, "noise")
        if self.donors.modality.has_columns:
            return self._swapping(rng)
        drawn = self.donors.take(rng.integers(len(self.donors), size=self.n_copies))
        if isinstance(drawn.features, Texts):
            return self._rewording(drawn.features.strings, rng)
        weight = round(256 * self.level)
        theirs = weight * _decoded(drawn).astype(np.uint16) + 128
        return lambda own, copy: (
            ((256 - weight) * np.asarray(own, np.uint16) + theirs[copy]) >> 8
        ).astype(np.uint8)

    def _swapping(self, rng: np.random.Generator) -> _Mix:
        """A cell is kept or taken from another record, so every value is one that occurs."""
        table = as_table(self.donors.features)
        field = fields_of(table)
        shape = self.n_copies, field[-1] + 1
        is_swapped = (rng.random(shape) < self.level)[:, field]
        sources = rng.integers(len(table), size=shape)[:, field]
        if isinstance(table, np.ndarray):
            theirs = np.take_along_axis(table, sources, axis=0)
            return lambda own, copy: np.where(is_swapped[copy], theirs[copy], np.asarray(own))
        drawn = [column.array[sources[:, at]] for at, (_, column) in enumerate(table.items())]

        def mixed(own: pd.DataFrame, copy: Ints) -> pd.DataFrame:
            columns = {name: column.array.copy() for name, column in own.items()}
            for values, theirs, swapped in zip(columns.values(), drawn, is_swapped.T, strict=True):
                values[swapped[copy]] = theirs[copy[swapped[copy]]]
            return pd.DataFrame(columns, copy=False)

        return mixed

    def _rewording(self, donors: list[str], rng: np.random.Generator) -> _Mix:
        words = [text.split() or [""] for text in donors]
        is_swapped = rng.random((self.n_copies, 256)) < self.level

        def reworded(text: str, copy: int) -> str:
            theirs, swapped = words[copy], is_swapped[copy]
            return " ".join(
                theirs[at % len(theirs)] if swapped[at % len(swapped)] else word
                for at, word in enumerate(text.split())
            )

        return lambda own, copy: Texts.of(map(reworded, own.strings, copy))  # type: ignore[union-attr]


def fields_of(table: TableFeatures) -> Ints:
    """A number for each column. Neighbours that spell one category in bits share theirs."""
    columns = table.T if isinstance(table, np.ndarray) else (own for _, own in table.items())
    starts, taken = [], None
    for column in columns:
        ones = np.asarray(column == 1)
        is_bit = bool((ones | np.asarray(column == 0)).all())
        if is_bit and taken is not None and not (taken & ones).any():
            starts.append(False)
            taken = taken | ones
        else:
            starts.append(True)
            taken = ones if is_bit else None
    return np.cumsum(starts) - 1


def _decoded(images: Records) -> np.ndarray:
    own = images.features
    return own.pixels() if isinstance(own, ImageFiles) else np.asarray(own)
