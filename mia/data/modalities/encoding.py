"""Features as a dense matrix, for models that take neither text nor missing values."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mia.arrays import Floats
from mia.data.modalities.base import Features
from mia.data.modalities.images import ImageFiles, are_images
from mia.data.modalities.texts import NOT_FOR_TEXT, Texts
from mia.data.text import STRING
from mia.errors import InputError

# A matrix of numbers, or a frame whose columns hold numbers or pandas categories.
type TableFeatures = np.ndarray | pd.DataFrame
_MAX_CATEGORIES = 64  # per column; rarer ones are all zeros
_FILE = "encoder.json"


@dataclass(frozen=True)
class Encoder:
    """Standardised numbers, then flags for missing ones, then one-hot categories.

    It is fitted on a model's own training records, so that no other record leaks into it.
    """

    centre: list[float]
    scale: list[float]
    flagged: list[int]  # the numeric columns that had missing values
    categories: list[list[str]]

    @classmethod
    def fit(cls, features: Features) -> "Encoder":
        numbers, text = _by_kind(features)
        centre, scale, flagged = [], [], []
        for position, column in enumerate(np.asfortranarray(numbers).T):
            known = column[~np.isnan(column)].astype(np.float64)
            if len(known) < len(column):
                flagged.append(position)
            # Bits stay bits: standardising a rare one would make it an outlier.
            is_bit = np.all((known == 0) | (known == 1))
            centre.append(0.0 if is_bit else float(known.mean()))
            scale.append(1.0 if is_bit or np.ptp(known) == 0 else float(known.std()))
        return cls(centre, scale, flagged, [_commonest(column) for column in text])

    @property
    def width(self) -> int:
        return len(self.centre) + len(self.flagged) + sum(map(len, self.categories))

    def sources(self, features: Features) -> list[str]:
        """For each encoded column, the name of the column that it comes from."""
        if not isinstance(features, pd.DataFrame):
            names = [f"{position} (counting from 0)" for position in range(len(self.centre))]
            return names + [names[position] for position in self.flagged]
        numbers = [f"'{name}'" for name in features.select_dtypes(exclude="category")]
        text = zip(features.select_dtypes("category"), self.categories, strict=True)
        one_hot = [f"'{name}'" for name, known in text for _ in known]
        return numbers + [numbers[position] for position in self.flagged] + one_hot

    def transform(self, features: Features) -> Floats:
        numbers, text = _by_kind(features)
        encoded = np.zeros((len(features), self.width), np.float32)
        start = numbers.shape[1]
        scaled = encoded[:, :start]
        np.subtract(numbers, self.centre, out=scaled, casting="same_kind")
        scaled /= np.asarray(self.scale, np.float32)
        scaled[np.isnan(scaled)] = 0
        encoded[:, start : start + len(self.flagged)] = np.isnan(numbers[:, self.flagged])
        start += len(self.flagged)
        for column, known in zip(text, self.categories, strict=True):
            codes = pd.Index(known, dtype=STRING).get_indexer(column.astype(STRING))
            rows = np.flatnonzero(codes >= 0)
            encoded[rows, start + codes[rows]] = 1
            start += len(known)
        return encoded

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> "Encoder":
        return cls(**json.loads((folder / _FILE).read_text()))


def _by_kind(features: Features) -> tuple[np.ndarray, list[pd.Series]]:
    if not isinstance(features, pd.DataFrame):
        return as_table(features), []
    text = [
        with_text_categories(column) for _, column in features.items() if is_categorical(column)
    ]
    return features.select_dtypes(exclude="category").to_numpy(np.float64), text


def _commonest(column: pd.Series) -> list[str]:
    counts = column.value_counts(sort=False)
    return counts[counts > 0].nlargest(_MAX_CATEGORIES).index.tolist()


def as_table(features: Features) -> TableFeatures:
    """Images in memory become one row of pixels each."""
    if isinstance(features, ImageFiles):
        raise InputError(
            "Folders of images need networks for images, as in target=resnet18 regressor=frozen."
        )
    if isinstance(features, Texts):
        raise InputError(NOT_FOR_TEXT)
    return features.reshape(len(features), -1) if are_images(features) else features


def is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def with_text_categories(column: pd.Series) -> pd.Series:
    """Not `astype(STRING)` alone, which spells the category 1 as '1.0' if any value is missing."""
    names = column.cat.categories
    return column if names.dtype == STRING else column.cat.rename_categories(names.astype(STRING))
