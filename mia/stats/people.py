"""People with several rows each. The person is what was drawn, so the person is counted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mia.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class People:
    of_row: Ints  # each row's person, numbered from 0 without gaps

    @classmethod
    def of(cls, names: Ints | None, n_rows: int) -> "People":
        """Without names, each row is a person of its own."""
        if names is None:
            return cls(np.arange(n_rows))
        return cls(np.unique(names, return_inverse=True)[1])

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.of_row)

    @cached_property
    def first_rows(self) -> Ints:
        first = np.empty(len(self), np.int64)
        first[self.of_row[::-1]] = np.arange(len(self.of_row))[::-1]
        return first

    def random_rows(self, rng: np.random.Generator) -> Ints:
        """One of each person."""
        order = rng.permutation(len(self.of_row))
        return order[People(self.of_row[order]).first_rows]

    def rows_of(self, chosen: Ints) -> Ints:
        """The rows of these people, person by person."""
        place = np.full(len(self), -1)
        place[chosen] = np.arange(len(chosen))
        rows = np.flatnonzero(place[self.of_row] >= 0)
        return rows[np.argsort(place[self.of_row[rows]], kind="stable")]

    def shuffled_rows(self, rng: np.random.Generator) -> Ints:
        """The people in random order, and each person's rows too."""
        if len(self) == len(self.of_row):
            return rng.permutation(len(self))
        order = rng.permutation(len(self.of_row))
        return order[People(self.of_row[order]).rows_of(rng.permutation(len(self)))]

    def with_any(self, rows: Mask) -> Mask:
        return np.bincount(self.of_row, rows, len(self)) > 0

    def pooled(self, scores: Floats, centre: Floats | float) -> Floats:
        """Each person's summed distance from the centre, at a spread that their number of rows
        does not change. Rows that are a person of their own keep their scores.
        """
        if len(self) == len(scores):
            return scores[self.first_rows]
        return np.bincount(self.of_row, scores - centre) / np.sqrt(self.sizes)
