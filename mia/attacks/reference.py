"""What both forms of LiRA share: a normal fitted to each record's signals under shadows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from mia.arrays import Floats, Mask
from mia.attacks.queries import Queries, QueryingAttack
from mia.data.modalities.images import View
from mia.data.records import Records
from mia.lab.shadows import Shadows, with_all_for_none
from mia.settings import settings
from mia.tasks.base import SignalName

_MIN_STD = 1e-6  # keeps scores finite when the shadows agree


@dataclass(frozen=True)
class Side:
    """Each record's signals under the shadows that saw it, or under those that did not."""

    centre: Floats
    squares: Floats  # summed squared distances from the record's mean
    freedom: Floats  # its number of shadows, less one

    @classmethod
    def of(cls, signals: Floats, included: Mask, centre: Literal["median", "mean"]) -> "Side":
        included = with_all_for_none(included)
        count = included.sum(axis=0)
        mean = signals.sum(axis=0, where=included) / count
        squares = ((signals - mean) ** 2).sum(axis=0, where=included)
        if centre == "mean":
            return cls(mean, squares, count - 1.0)
        ranked = np.sort(np.where(included, signals, np.inf), axis=0)
        middle = np.take_along_axis(ranked, np.stack([(count - 1) // 2, count // 2]), axis=0)
        return cls(middle.mean(axis=0), squares, count - 1.0)

    @property
    def pooled_std(self) -> float | None:
        """One spread for all records. None if no record has two shadows on this side."""
        if not self.freedom.any():
            return None
        return max(float(np.sqrt(self.squares.sum() / self.freedom.sum())), _MIN_STD)

    @property
    def per_record_std(self) -> Floats:
        own = np.sqrt(self.squares / self.freedom.clip(min=1)).clip(min=_MIN_STD)
        return np.where(self.freedom > 0, own, self.pooled_std or 1.0)


@settings
class ReferenceAttack(QueryingAttack):
    n_shadows: Annotated[int, Field(ge=2)] = 8  # models trained, IN and OUT together
    variance: Literal["pooled", "per_record"] = "pooled"  # per_record pays from some 64 shadows
    centre: Literal["mean", "median"] = "mean"  # the paper's; its code takes the median
    signal: SignalName = "log_odds"
    queries: Queries = None

    def sides(
        self, shadows: Shadows, records: Records, views: Sequence[View], *seen: bool
    ) -> list[Side]:
        """For each value of `seen`, the side of the shadows that saw the record, or did not."""
        signal = records.task.signal_named(self.signal)
        each = (shadows.signals(records.viewed(view), signal) for view in views)
        signals = sum(each, start=np.zeros(())) / len(views)
        trained_on = shadows.trained_on(records)
        return [Side.of(signals, trained_on == side, self.centre) for side in seen]
