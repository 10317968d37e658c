"""Texts as a modality, and as vectors of their words."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mia.arrays import Floats, Ints, Mask
from mia.data.modalities.base import Modality
from mia.data.modalities.texts import Texts
from mia.errors import InputError

_TEXTS_PER_BATCH, _DIRECTIONS, _MAX_TERMS, _MAX_CHARACTERS = 4096, 256, 1 << 15, 20_000
# Scripts without spaces count by the character.
_TERM = r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|\w+|[^\w\s]"
_PROSE = re.compile(r"\S\s+\S|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{4}")
_FILE_NAME = re.compile(r"\.[a-zA-Z]\w{1,4}$")
_VALUES_READ = 500


class Writing(Modality):
    name = "texts"

    def holds(self, features: object) -> bool:
        return isinstance(features, Texts)

    def joined(self, blocks: Sequence[Texts]) -> Texts:
        return Texts(np.concatenate([block.items for block in blocks]))

    def are_equal(self, first: Texts, second: Any) -> bool:
        return isinstance(second, Texts) and np.array_equal(first.hashes, second.hashes)

    def content(self, features: Texts) -> list[Any]:
        return [self.name, features.hashes]

    def row_hashes(self, features: Texts) -> Ints:
        return features.hashes

    def batch_size(self, features: Texts) -> int:
        return _TEXTS_PER_BATCH

    def embedded(self, features: Texts, known: Mask | None = None) -> Floats:
        return word_vectors(features.strings, _DIRECTIONS, known)

    def embedded_width(self, features: Texts) -> int:
        return _DIRECTIONS


def as_texts(features: object) -> Texts:
    if not isinstance(features, Texts):
        raise InputError(
            "This model reads text, and the dataset has none. Choose dataset=text, wikitext or "
            "ag_news."
        )
    return features


def is_prose(values: Any) -> bool:
    """Most have several words. Ids and file names do not count."""
    some = pd.Series(values[:: max(len(values) // _VALUES_READ, 1)], dtype=object).dropna()
    if pd.api.types.infer_dtype(some) != "string":
        return False
    worded = [_PROSE.search(each) and not _FILE_NAME.search(each) for each in some]
    return 2 * sum(map(bool, worded)) > len(some)


def word_weights(strings: Sequence[str], known: Mask | None = None) -> Any:
    """A sparse matrix of tf-idf weights. Each text gets one more term, so that none is empty."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts = np.array([f"{each[:_MAX_CHARACTERS]} \0" for each in strings], object)
    words = TfidfVectorizer(
        token_pattern=_TERM, sublinear_tf=True, max_features=_MAX_TERMS, dtype=np.float32
    )
    if known is None or known.all():
        return sparse.csr_matrix(words.fit_transform(texts))
    return sparse.csr_matrix(words.fit(texts[known]).transform(texts))


def word_vectors(strings: Sequence[str], width: int, known: Mask | None = None) -> Floats:
    """The main directions of the words' weights, then the length."""
    from sklearn.utils.extmath import randomized_svd

    weights = word_weights(strings, known)
    fitted = weights if known is None else weights[known]
    directions = randomized_svd(fitted, min(width - 1, *fitted.shape), n_iter=2, random_state=0)[2]
    lengths = np.log1p(list(map(len, strings)))
    return np.column_stack([weights @ directions.T, lengths]).astype(np.float32)
