"""The seeded split of a dataset into four disjoint roles."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mia.arrays import Ints
from mia.data.records import Collection, Records
from mia.errors import InputError
from mia.runtime.seeds import derive_rng
from mia.settings import Count, Fraction, settings

CANDIDATE_ROLES = ("member", "nonmember", "calibration")
ROLES = (*CANDIDATE_ROLES, "public")
MIN_RECORDS_PER_ROLE = 10


class Planting(NamedTuple):
    """Of canaries, which then have the roles."""

    kind: str
    n_real: int  # records that are trained on beside them
    claimed_epsilon: float | None
    delta: float | None
    real: "Split | None"  # those records, and others that measure the utility


@dataclass(frozen=True)
class Split:
    member: Records  # train the target
    nonmember: Records  # measure the false positive rate
    calibration: Records  # non-members that set the threshold; if none, the others are cross-fitted
    public: Records  # non-members that the attacker knows
    may_be_shifted: bool = False  # members and non-members come from sets that may differ
    defender: Records | None = None  # non-members that a defense learns from
    is_random: bool = False  # the roles were dealt by chance from one set, so they cannot differ
    planting: Planting | None = None

    @property
    def real(self) -> "Split | None":
        return self.planting.real if self.planting else None

    @property
    def background(self) -> Records | None:
        """The real records that are trained on beside canaries."""
        return self.real.member if self.real else None

    @cached_property
    def training(self) -> Records:
        """All that the target is trained on."""
        return mixed_in(self.member, self.background)

    @property
    def roles(self) -> tuple[str, ...]:
        return ROLES if self.defender is None else (*ROLES, "defender")

    def __getitem__(self, role: str) -> Records:
        return getattr(self, role)


@settings
class Splitter(ABC):
    subset: Count | None = None  # at most so many records in all; the roles keep their proportions
    # Of the public records, for a defense that needs non-members; never more than the members.
    defender: Fraction = 0.5

    @abstractmethod
    def deal(self, records: Records, rng: np.random.Generator) -> list[Ints]:
        """The people of each role, in random order. Most often each row is a person."""

    def remedy(self, role: str) -> str:
        return "Use more data."

    def apply(self, records: Records, seed: int, with_defender: bool = False) -> Split:
        parts, people = self.deal(records, derive_rng(seed, "split")), records.people
        total = sum(map(len, parts))
        unit = "records" if records.person is None else "people"
        _check_sizes(parts, f"{len(people):,} {unit}", [self.remedy(role) for role in ROLES])
        if self.subset and self.subset < total:
            parts = [rows[: len(rows) * self.subset // total] for rows in parts]
            _check_sizes(parts, f"{self.subset:,} {unit}", ["Raise split.subset."] * len(ROLES))
        defender = None
        if with_defender:  # from the public records, so that the candidates are as without it
            count = min(_count(self.defender, len(parts[-1])), len(parts[0]))
            if min(count, len(parts[-1]) - count) < MIN_RECORDS_PER_ROLE:
                raise InputError(
                    f"The defense takes {count} of the {len(parts[-1])} public records, and each "
                    f"side needs {MIN_RECORDS_PER_ROLE}. Use more data or change split.defender."
                )
            defender, parts[-1] = records.take(people.rows_of(parts[-1][:count])), parts[-1][count:]
        member, nonmember, calibration, public = map(records.take, map(people.rows_of, parts))
        in_test_set = np.concatenate(parts[:2]) >= training_size(records)
        shifted = isinstance(records, Collection) and records.sets_may_differ and in_test_set.any()
        is_random = isinstance(self, RandomSplit | MemGuardSplit)
        return Split(member, nonmember, calibration, public, bool(shifted), defender, is_random)


@settings
class RandomSplit(Splitter):
    """Shares of the dataset, or of its training set if it has a test set of its own.

    Not stratified: all roles must be exchangeable.
    """

    member: Fraction = 0.3
    nonmember: Fraction = 0.15
    calibration: Fraction = 0.15
    public: Fraction | None = None  # None: all the remaining records

    def __post_init__(self) -> None:
        total = round(self.member + self.nonmember + self.calibration + (self.public or 0), 9)
        if total > 1 or (total == 1 and self.public is None):
            raise InputError(
                f"The shares in split add up to {total:g}. Lower one, so that all four roles, "
                "public included, fit in 1."
            )

    def deal(self, records: Records, rng: np.random.Generator) -> list[Ints]:
        n = training_size(records)
        sizes = [_count(getattr(self, role), n) for role in CANDIDATE_ROLES]
        sizes.append(n - sum(sizes) if self.public is None else _count(self.public, n))
        return list(np.split(rng.permutation(n), np.cumsum(sizes))[: len(ROLES)])

    def remedy(self, role: str) -> str:
        return f"Use more data or raise split.{role}."


@settings
class OfficialSplit(Splitter):
    """The paper's: the training set gives members and public records, the test set the rest."""

    member: Fraction = 0.5  # of the training set

    def deal(self, records: Records, rng: np.random.Generator) -> list[Ints]:
        n = training_size(records)
        if n == len(records.people):
            raise InputError(
                "split=official needs a test set (for images, in class folders), and this "
                "dataset has none. Use split=half or split=random."
            )
        member, public = np.split(rng.permutation(n), [_count(self.member, n)])
        return [member, *np.array_split(n + rng.permutation(len(records) - n), 2), public]


@settings
class MemGuardSplit(Splitter):
    """MemGuard's: equally many members, non-members, defender's and attacker's records.

    The records that it leaves unused calibrate.
    """

    size: Count | None = None  # None: a fifth of the data, down to a round number

    def deal(self, records: Records, rng: np.random.Generator) -> list[Ints]:
        n = training_size(records)
        size = self.size or int(str(n // 5)[0].ljust(len(str(n // 5)), "0"))
        member, nonmember, public, rest = np.split(rng.permutation(n), [size, 2 * size, 4 * size])
        return [member, nonmember, rest, public]

    def remedy(self, role: str) -> str:
        return "Use more data or change split.size."

    def apply(self, records: Records, seed: int, with_defender: bool = True) -> Split:
        return super().apply(records, seed, with_defender=True)  # the attacker's share is fixed


def mixed_in(records: Records, background: Records | None) -> Records:
    if background is None:
        return records
    both = Records.concatenate([background, records])
    return both.take(derive_rng(0, "planting").permutation(len(both)))


def training_size(records: Records) -> int:
    return records.n_train if isinstance(records, Collection) else len(records.people)


def _count(share: float, n: int) -> int:
    return int(round(share * n, 6))


def _check_sizes(parts: list[Ints], total: str, remedies: list[str]) -> None:
    for role, rows, remedy in zip(ROLES, parts, remedies, strict=True):
        if len(rows) < MIN_RECORDS_PER_ROLE:
            raise InputError(
                f"Of {total}, {len(rows)} fall to the role '{role}', which needs "
                f"{MIN_RECORDS_PER_ROLE}. {remedy}"
            )
