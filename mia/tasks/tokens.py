"""What a language model says of each token of some records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from mia.arrays import Floats, Ints

# Cached tables hold the columns in this order. Those from `base_log_p` on need the base model.
Column = Literal[
    "place",  # among the scored tokens of its record
    "token",
    "previous",
    "before_previous",
    "is_repeat",  # the token came earlier in the record, its prompt included
    "log_p",
    "top",  # the log-probability of the model's own choice
    "entropy",
    "spread",  # of log p under the model's own distribution
    "base_log_p",
    "base_top",
    "base_entropy",
    "kl_from_base",  # KL(base || model)
    "kl_to_base",  # KL(model || base)
    "gain_spread",  # of the gain, under the base's distribution
]
COLUMNS: tuple[Column, ...] = get_args(Column)
N_CONTEXT, N_OWN = COLUMNS.index("log_p"), COLUMNS.index("base_log_p")


@dataclass(frozen=True, eq=False)
class Tokens:
    """One row for each scored token, record after record. Every record has at least one."""

    values: Floats
    columns: Sequence[Column] = COLUMNS

    def __getitem__(self, column: Column) -> Floats:
        return self.values[:, self.columns.index(column)].astype(np.float64)

    def __contains__(self, column: Column) -> bool:
        return column in self.columns[: self.values.shape[1]]

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self["place"] == 0)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self.values))

    @cached_property
    def record(self) -> Ints:
        """Of each token."""
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    @property
    def gain(self) -> Floats:
        """How much tuning has raised each token's log-probability."""
        return self["log_p"] - self["base_log_p"]

    def sum(self, values: np.ndarray) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=np.float64)

    def mean(self, values: np.ndarray) -> Floats:
        return self.sum(values) / self.lengths

    def mean_of_lowest(self, values: Floats, share: float) -> Floats:
        """In each record, and of at least one token."""
        ranked = values[np.lexsort((values, self.record))]
        counts = np.maximum((self.lengths * share).astype(np.int64), 1)
        return self.sum(ranked * (self["place"] < counts[self.record])) / counts

    def rows_of(self, records: Ints) -> Ints:
        lengths = self.lengths[records]
        shifts = self.starts[records] - (lengths.cumsum() - lengths)
        return np.arange(lengths.sum()) + np.repeat(shifts, lengths)

    def take(self, records: Ints) -> "Tokens":
        return Tokens(self.values[self.rows_of(records)], self.columns)

    @classmethod
    def joined(cls, parts: Sequence["Tokens"]) -> "Tokens":
        return cls(np.concatenate([part.values for part in parts]), parts[0].columns)


def context_of(ids: Ints, scored: np.ndarray) -> Floats:
    """The columns that need no model, for one record."""
    padded, is_repeat = np.r_[-1, -1, ids], np.ones(len(ids))
    is_repeat[np.unique(ids, return_index=True)[1]] = 0
    return np.column_stack([scored.cumsum() - 1, ids, padded[1:-1], padded[:-2], is_repeat])[scored]
