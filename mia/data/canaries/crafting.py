"""Make canaries: records that stand out, so that training shows whether it has seen them."""

import dataclasses
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from mia.arrays import Ints
from mia.data.modalities.base import Features
from mia.data.modalities.encoding import Encoder, TableFeatures, is_categorical
from mia.data.modalities.texts import Texts
from mia.data.records import Records
from mia.errors import InputError

CanaryKind = Literal["crafted", "outliers", "mislabelled"]

_SPREAD = 1.5  # in standard deviations; far more would saturate a network's first layer
_SHUNNED_DIRECTIONS, _MAX_DECOMPOSED = 0.25, 5000  # a share of the columns; rows
_BLOCKS, _WORDS = (8, 16, 32), 6  # along an image's side; in a text


class Crafted(NamedTuple):
    records: Records
    rows: Ints  # of the real records that they were made from
    label_rows: Ints  # of those whose labels they have


def craft(real: Records, kind: CanaryKind, count: int, rng: np.random.Generator) -> Crafted:
    """At most `count`, as no two are alike."""
    if kind == "mislabelled" and real.task.has_tokens:
        raise InputError("A language model's texts have no labels. Choose crafted canaries.")
    rows = np.resize(rng.permutation(len(real)), count + count // 4)  # some may come out alike
    label_rows = _label_rows(real, rows, rng, must_differ=kind == "mislabelled")
    own = dataclasses.replace(real.take(rows), labels=real.labels[label_rows])
    features = own.features if kind == "mislabelled" else _features(real, own, kind, rng)
    distinct = np.sort(np.unique(own.modality.row_hashes(features), return_index=True)[1])[:count]
    made = own.with_features(features).take(distinct)
    made = dataclasses.replace(made, ids=np.arange(len(made)), person=None)
    return Crafted(made, rows[distinct], label_rows[distinct])


def _label_rows(real: Records, rows: Ints, rng: np.random.Generator, must_differ: bool) -> Ints:
    if not real.task.has_classes:
        return rng.integers(len(real), size=len(rows))
    _, examples, places = np.unique(real.labels, return_index=True, return_inverse=True)
    if len(examples) < 2:
        raise InputError("Canaries need records of at least two classes. Give more records.")
    steps = rng.integers(int(must_differ), len(examples), len(rows))
    return examples[(places[rows] + steps) % len(examples)]


def _features(real: Records, own: Records, kind: CanaryKind, rng: np.random.Generator) -> Features:
    if isinstance(real.features, Texts):
        assert isinstance(own.features, Texts)
        return _rare_words(real.features, own.features, kind, rng)
    if real.modality.has_pixels:
        pixels = np.asarray(own.features)
        return np.invert(pixels[:, ::-1]) if kind == "outliers" else _patterns(pixels.shape, rng)
    table = pd.DataFrame(real.features)
    made = pd.concat(
        [_any_value(column, len(own), rng) for _, column in table.items()], axis=1
    ).astype(table.dtypes)
    numeric = [name for name, column in table.items() if not is_categorical(column)]
    if kind == "crafted" and numeric:
        made[numeric] = _off_the_data(table[numeric], own.task.strata(own.labels), rng)
        made = made.astype(
            {name: np.result_type(table[name].to_numpy(), np.float32) for name in numeric}
        )
    if isinstance(real.features, pd.DataFrame):
        return made
    return made.to_numpy(np.result_type(np.asarray(real.features), np.float32))


def _any_value(column: pd.Series, count: int, rng: np.random.Generator) -> pd.Series:
    """Rare values are as likely as common ones."""
    return column.drop_duplicates().sample(count, replace=True, random_state=rng, ignore_index=True)


def _off_the_data(numbers: TableFeatures, strata: Ints, rng: np.random.Generator) -> np.ndarray:
    """Long, so that a gradient is clipped at full length, and where no other one would mask it."""
    encoder, width = Encoder.fit(numbers), numbers.shape[1]
    standard = encoder.transform(numbers[:_MAX_DECOMPOSED])[:, :width]
    main = linalg.svd(standard, full_matrices=False)[2][: int(_SHUNNED_DIRECTIONS * width)]
    points, room = rng.normal(size=(len(strata), width)), width - len(main)
    points -= points @ main.T @ main
    for stratum in np.unique(strata) if width > 2 else ():  # or they would crowd on a circle
        alike = np.flatnonzero(strata == stratum)
        for rows in np.split(alike, range(room, len(alike), room)):
            points[rows] = width**0.5 * linalg.polar(points[rows])[0]  # at right angles
    return (encoder.centre + _SPREAD * points * encoder.scale).astype(np.float32)


def _patterns(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """In full colours, and their own mirror image. Large blocks survive shifts and resizing."""
    count, height, width, channels = shape
    votes, columns = np.zeros(shape, np.uint8), np.arange(width)
    for blocks in _BLOCKS:
        drawn = rng.integers(2, size=(count, blocks, blocks // 2, channels), dtype=np.uint8)
        across = np.minimum(columns, columns[::-1]) * blocks // width
        votes += drawn[:, np.arange(height) * blocks // height][:, :, across]
    return np.uint8(255) * (2 * votes > len(_BLOCKS))


def _rare_words(real: Texts, own: Texts, kind: CanaryKind, rng: np.random.Generator) -> Texts:
    """Crafted texts share as few words as they can, with real texts and with each other."""
    counts = Counter(word for text in real.strings for word in text.split())
    words = np.array(sorted(counts, key=counts.__getitem__), object)
    wanted = _WORDS * sum(len(text.turns) for text in own)
    if not len(words):
        raise InputError("The texts have no words to make canaries from.")
    if kind == "crafted":
        words = words[: min(wanted, len(words) // 2 + 1)]
    drawn = map(
        " ".join,
        rng.permutation(np.resize(words, max(wanted, len(words))))[:wanted].reshape(-1, _WORDS),
    )
    return Texts.of(
        dataclasses.replace(text, turns=tuple(t._replace(content=next(drawn)) for t in text.turns))
        for text in own
    )
