"""Take from a split everything that would tell an attack a candidate's role."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mia.arrays import Ints
from mia.data.modalities.images import ImageFiles
from mia.data.records import Records
from mia.data.split import CANDIDATE_ROLES, Split
from mia.runtime.seeds import derive_rng
from mia.stats.roles import Roles

HELD_OUT_SHARE = 0.15  # of the public records
N_FOLDS = 2  # more would leave each fold too few non-members for a low FPR


class Fold(NamedTuple):
    """The records of one run of an attack."""

    candidates: Records
    public: Records
    held_out: Records


@dataclass(frozen=True)
class Blinded:
    """A split as attacks see it, with the key to it, which they never get."""

    candidates: Records
    public: Records
    held_out: Records
    roles: Ints  # of each candidate, as an index into CANDIDATE_ROLES
    record_ids: Ints  # of each candidate in the dataset
    lots: Ints  # a random order of the candidates' people, in which they are dealt into folds
    files: np.ndarray | None  # of each candidate, if it is an image file
    all_ids: Ints  # in the dataset, of `everyone`

    @classmethod
    def of(cls, split: Split, seed: int) -> "Blinded":
        rng = derive_rng(seed, "blinding")
        parts = [split[role] for role in CANDIDATE_ROLES]
        roles = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        candidates = Records.concatenate(parts)
        candidates = candidates.take(order := candidates.people.shuffled_rows(rng))
        public = split.public.take(split.public.people.shuffled_rows(rng))
        record_ids, all_ids, files = candidates.ids, np.r_[candidates.ids, public.ids], None
        if isinstance(candidates.features, ImageFiles):
            files, (candidates, public) = candidates.features.names, _anonymous(candidates, public)
        candidates, public = _renumbered(candidates, 0), _renumbered(public, len(order))
        n_held_out = max(round(HELD_OUT_SHARE * len(public)), 1)
        return cls(
            candidates,
            public.take(slice(n_held_out, None)),
            public.take(slice(n_held_out)),
            roles[order],
            record_ids,
            rng.permutation(len(candidates.people)),
            files,
            all_ids,
        )

    @property
    def everyone(self) -> Records:
        """The candidates and all public records, in the order of their new ids."""
        return Records.concatenate([self.candidates, self.held_out, self.public])

    @cached_property
    def key(self) -> Roles:
        """Of each person. Without calibration records, each role is dealt into folds."""
        roles = self.roles[self.candidates.people.first_rows]
        member, nonmember, calibration = (roles == role for role in range(3))
        if calibration.any():
            return Roles(member, nonmember, calibration, np.zeros(len(member), np.int8))
        folds, drawn = np.zeros(len(member), np.int8), member[self.lots]
        folds[self.lots] = np.where(drawn, drawn.cumsum(), (~drawn).cumsum()) % N_FOLDS
        return Roles(member, nonmember, nonmember, folds, N_FOLDS)

    @cached_property
    def row_key(self) -> Roles:
        return self.key.take(self.candidates.people.of_row)

    def folds(self) -> Iterator[Fold]:
        """One per fold, in which the other folds' non-members are the public records.

        All members stay candidates, as they help to predict each other. Only the fold's own
        scores are kept.
        """
        if self.key.n_folds == 1:
            yield Fold(self.candidates, self.public, self.held_out)
            return
        for fold in range(self.key.n_folds):
            is_public = self.row_key.nonmember & (self.row_key.folds != fold)
            candidates, public = (
                self.candidates.take(np.flatnonzero(side)) for side in (~is_public, is_public)
            )
            # Nothing is held out, so the attacks' own thresholds are not reported.
            yield Fold(candidates, public, public.take(slice(1)))

    def by_role(self, values: np.ndarray) -> list[Any]:
        """The values of the members, the non-members and the calibration records."""
        return [values[self.roles == role] for role in range(len(CANDIDATE_ROLES))]


def _renumbered(records: Records, start: int) -> Records:
    """Ids may follow roles, as in a file that lists its members first."""
    people = records.people
    person = None if records.person is None else start + people.first_rows[people.of_row]
    return dataclasses.replace(records, ids=start + np.arange(len(records)), person=person)


def _anonymous(candidates: Records, public: Records) -> list[Records]:
    both = Records.concatenate([candidates, public])
    assert isinstance(both.features, ImageFiles)
    both = dataclasses.replace(both, features=both.features.anonymous())
    return [both.take(slice(len(candidates))), both.take(slice(len(candidates), None))]
