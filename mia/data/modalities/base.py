"""What mia needs to know of one kind of features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mia.arrays import Floats, Ints, Mask
from mia.data.modalities.distortions import Distortion
from mia.data.modalities.images import VIEWS, ImageFiles, View
from mia.data.modalities.texts import Texts
from mia.errors import InputError

type Features = np.ndarray | pd.DataFrame | ImageFiles | Texts


class Modality(ABC):
    """How to take, join, fingerprint, embed and perturb features of one kind."""

    name: ClassVar[str]
    has_columns: ClassVar[bool] = False  # that mean the same in every record
    has_pixels: ClassVar[bool] = False
    # Changes that training may have included, the record as it is first, and others.
    views: ClassVar[tuple[View, ...]] = VIEWS[:1]
    distortions: ClassVar[tuple[Distortion, ...]] = ()

    @abstractmethod
    def holds(self, features: object) -> bool: ...

    def take(self, features: Any, rows: Ints | slice) -> Features:
        return features[rows]

    def joined(self, blocks: Sequence[Any]) -> Features:
        return np.concatenate(blocks)

    def is_empty(self, features: Any) -> bool:
        """Whether the records have no features, as saved predictions may not."""
        return False

    def are_equal(self, first: Any, second: Any) -> bool:
        return np.array_equal(np.asarray(first), np.asarray(second), equal_nan=True)

    def content(self, features: Any) -> list[Any]:
        """All that a model can see of them, as arrays and plain values for a fingerprint."""
        return [features]

    def row_hashes(self, features: Any) -> Ints:
        return np.array([hash(row.tobytes()) for row in features], dtype=np.int64)

    def viewed(self, features: Any, view: View | Distortion) -> Features:
        raise InputError(f"Only images can be mirrored, shifted or distorted, not {self.name}.")

    @abstractmethod
    def batch_size(self, features: Any) -> int:
        """How many records a model is asked about at once."""

    @abstractmethod
    def embedded(self, features: Any, known: Mask | None = None) -> Floats:
        """One vector a record, without a trained model. Any scaling is fitted on `known` rows."""

    @abstractmethod
    def embedded_width(self, features: Any) -> int: ...

    def sources(self, features: Any) -> list[str]:
        """For each entry of those vectors, the column that it comes from, if there are columns."""
        return []
