"""Tables: a matrix of numbers, or a frame whose columns hold numbers or pandas categories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Floats, Ints, Mask
from mia.data.modalities.base import Modality
from mia.data.modalities.encoding import Encoder, TableFeatures, is_categorical
from mia.data.modalities.images import are_images

_CELLS_PER_BATCH = 1 << 21


class Matrix(Modality):
    name = "tables"
    has_columns = True

    def holds(self, features: object) -> bool:
        return not are_images(features) and not isinstance(features, pd.DataFrame)

    def is_empty(self, features: TableFeatures) -> bool:
        return features.shape[1] == 0

    def batch_size(self, features: TableFeatures) -> int:
        return max(_CELLS_PER_BATCH // max(features.shape[1], 32), 1)

    def embedded(self, features: TableFeatures, known: Mask | None = None) -> Floats:
        fitted = features if known is None else self.take(features, np.flatnonzero(known))
        return Encoder.fit(fitted).transform(features)

    def embedded_width(self, features: TableFeatures) -> int:
        return Encoder.fit(features).width

    def sources(self, features: TableFeatures) -> list[str]:
        return Encoder.fit(features).sources(features)


class FrameTable(Matrix):
    def holds(self, features: object) -> bool:
        return isinstance(features, pd.DataFrame)

    def take(self, features: pd.DataFrame, rows: Ints | slice) -> pd.DataFrame:
        # The old index would tell an attack where each row came from.
        return features.iloc[rows].reset_index(drop=True)

    def joined(self, blocks: Sequence[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(blocks, ignore_index=True)

    def are_equal(self, first: pd.DataFrame, second: Any) -> bool:
        return first.equals(second)

    def content(self, features: pd.DataFrame) -> list[Any]:
        parts: list[Any] = []
        for _, column in features.items():
            if is_categorical(column):
                parts += [column.cat.categories.tolist(), column.cat.codes.to_numpy(np.int64)]
            else:
                parts.append(column.to_numpy())
        return parts

    def row_hashes(self, features: pd.DataFrame) -> Ints:
        return pd.util.hash_pandas_object(features, index=False).to_numpy().view(np.int64)
