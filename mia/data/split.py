"""The seeded split of a dataset into four disjoint roles."""

from dataclasses import dataclass

import numpy as np

from mia.data.records import Records
from mia.errors import InputError
from mia.seeds import derive_rng
from mia.settings import Fraction, settings

CANDIDATE_ROLES = ("member", "nonmember", "calibration")
ROLES = (*CANDIDATE_ROLES, "public")
MIN_RECORDS_PER_ROLE = 10


@dataclass(frozen=True)
class Split:
    member: Records  # train the target
    nonmember: Records  # measure the false positive rate
    calibration: Records  # non-members that set the threshold
    public: Records  # non-members that the attacker knows

    def __getitem__(self, role: str) -> Records:
        return getattr(self, role)


@settings
class RandomSplit:
    """Shares of the dataset. Not stratified: all roles must be exchangeable."""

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

    def apply(self, records: Records, seed: int) -> Split:
        n = len(records)
        sizes = [int(round(getattr(self, role) * n, 6)) for role in CANDIDATE_ROLES]
        sizes.append(n - sum(sizes) if self.public is None else int(round(self.public * n, 6)))
        for role, size in zip(ROLES, sizes, strict=True):
            if size < MIN_RECORDS_PER_ROLE:
                raise InputError(
                    f"Of {n:,} records, {size} fall to the role '{role}', which needs "
                    f"{MIN_RECORDS_PER_ROLE}. Use more data or raise split.{role}."
                )
        order = derive_rng(seed, "split").permutation(n)
        *parts, _unused = np.split(order, np.cumsum(sizes))
        return Split(*map(records.take, parts))
