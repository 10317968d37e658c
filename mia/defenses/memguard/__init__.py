import hmac
from dataclasses import field
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import special

from mia.arrays import Floats
from mia.data.modalities.base import Features
from mia.data.modalities.images import ImageFiles
from mia.data.modalities.texts import Texts
from mia.data.records import Records, membership_records
from mia.defenses.memguard.network import DefenseNetwork
from mia.runtime.hardware import Hardware
from mia.settings import Count, Positive, Several, settings
from mia.training.regression import FittedRegressor


@settings
class MemGuard:
    """MemGuard (Jia et al. 2019, arXiv:1909.10594).

    Phase I finds noise r that takes the defender's own membership classifier to its boundary
    and keeps the label. Phase II adds it with probability min(budget / |r|_1, 1).

    Args:
        budget: The most that the probabilities may change, as an expected L1 distance.
        hidden: The layers of the defender's classifier. Xie and Pei put 512 before the default.
        epochs: Of that classifier's training, as are `batch_size` and `learning_rate`. The papers
            go as far in ten times as many steps: 400 epochs at 0.001.

    Example:
        >>> from mia.defenses.wrapping import protect
        >>> sure, unsure = np.tile([0.95, 0.05], (50, 1)), np.tile([0.6, 0.4], (50, 1))
        >>> model = protect(np.asarray, MemGuard(epochs=5), members=sure, nonmembers=unsure)
        >>> int(model(sure[:1]).argmax())  # the label is kept
        0
    """

    budget: Annotated[float, Field(ge=0, le=2)] = 0.5
    hidden: Several[Count] = (256, 128, 64)
    epochs: Count = 40
    batch_size: Count = 64
    learning_rate: Positive = 0.01
    hardware: Hardware = field(default=Hardware(), compare=False)

    name: ClassVar[str] = "memguard"
    keeps_labels: ClassVar[bool] = True

    @property
    def learner(self) -> DefenseNetwork:
        return DefenseNetwork(
            hidden=self.hidden,
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            hardware=self.hardware,
        )

    def examples(self, members: Floats, nonmembers: Floats) -> Records:
        # Equally many, or the boundary would lie where one group outnumbers the other.
        logits = np.concatenate([members, np.resize(nonmembers, members.shape)])
        features = special.softmax(-np.sort(-logits.astype(np.float64)), axis=1)
        return membership_records(features, np.repeat([1, 0], len(members)))

    def answer(
        self, queries: Features, logits: Floats, fitted: FittedRegressor, secret: bytes
    ) -> Floats:
        logits = logits.astype(np.float64)
        order = np.argsort(-logits, axis=1, kind="stable")
        ranked = np.take_along_axis(logits, order, axis=1)
        # Asked of all records, whatever their coins, so that one cached result serves any budget.
        found = fitted.predict(membership_records(ranked))
        moved = np.empty_like(logits)
        np.put_along_axis(moved, order, found, axis=1)
        plain, noisy = special.softmax(logits, axis=1), special.softmax(moved, axis=1)
        adds = coins(queries, secret) * np.abs(noisy - plain).sum(axis=1) < self.budget
        return np.where(adds[:, None], noisy, plain)


def coins(queries: Features, secret: bytes) -> Floats:
    """Uniform in [0, 1), and a function of the query alone: asking again reveals nothing new."""
    draws = b"".join(hmac.digest(secret, query, "sha256")[:4] for query in _canonical(queries))
    return np.frombuffer(draws, ">u4") / 2**32


def _canonical(queries: Features) -> list[bytes]:
    """The same bytes for the same values, be they integers or floats, in an array or a frame."""
    if isinstance(queries, ImageFiles):
        return [repr((content, queries.view)).encode() for content in queries.hashes.tolist()]
    if isinstance(queries, Texts):
        return [text.encode() for text in queries.strings]
    text = [b""] * len(queries)
    if isinstance(queries, pd.DataFrame):
        numbers = queries.select_dtypes(["number", "bool"])
        others = queries.drop(columns=numbers.columns).astype(object)
        if others.shape[1]:
            rows = others.where(others.notna(), None).itertuples(index=False, name=None)
            text = [repr(row).encode() for row in rows]
        queries = numbers.to_numpy(np.float32, na_value=np.nan)
    values = queries.reshape(len(queries), -1).astype(np.float32) + np.float32(0)  # no -0
    values[np.isnan(values)] = np.nan
    return [row.tobytes() + words for row, words in zip(values, text, strict=True)]
