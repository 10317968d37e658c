"""Planted records, each of which joins the training set by a fair coin."""

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from mia.arrays import Ints
from mia.data.canaries.crafting import CanaryKind, Crafted, craft
from mia.data.modalities.images import ImageFiles
from mia.data.records import Records
from mia.data.split import ROLES, Planting, RandomSplit, Split
from mia.errors import InputError
from mia.runtime.seeds import derive_rng
from mia.settings import Fraction, NonNegative, settings

_USUAL, _FEWEST = 2000, 60
# Of all canaries, those that get a coin. The others calibrate or are public, and are never planted.
_WITH_COINS = 2 / 3
_MAX_PIXEL_BYTES = 4 * 10**9

CanaryCount = Annotated[int, Field(ge=_FEWEST, le=1_000_000)] | None


class Dealt(NamedTuple):
    made: Crafted
    roles: Ints  # as an index into ROLES


def canaries_from(real: Records, kind: CanaryKind, count: int | None, seed: int) -> Dealt:
    wanted = round((count or _USUAL) / _WITH_COINS)
    made = craft(real, kind, wanted, derive_rng(seed, "canaries"))
    n = len(made.records)
    if (coins := round(n * _WITH_COINS)) < (count or _FEWEST):
        raise InputError(
            f"These records give only {coins:,} distinct {kind} canaries, and {count or _FEWEST:,} "
            "are needed. Ask for fewer or for another kind, or use more data."
        )
    rng = derive_rng(seed, "coins")
    roles = np.r_[rng.integers(2, size=coins), 2 + np.arange(n - coins) % 2]
    return Dealt(made, rng.permutation(roles))


def split_of(canaries: Records, roles: Ints, planting: Planting) -> Split:
    member, nonmember, calibration, public = (
        canaries.take(np.flatnonzero(roles == role)) for role in range(len(ROLES))
    )
    defender = planting.real.defender if planting.real else None
    return Split(member, nonmember, calibration, public, False, defender, True, planting)


@settings
class CanarySplit(RandomSplit):
    """The target trains on real members and on about half of the canaries, which are attacked.

    Args:
        kind: "crafted" to leave the largest trace, "outliers" or "mislabelled".
        count: How many get a coin. By default 2,000, or as many as the data gives.
        claimed_epsilon: To test, for a target that is private by itself. By default the defense's.
        delta: Of that claim.
        member: The share of the real records that is trained on.
        nonmember: The share that measures the target's utility. Canaries are made from the rest.
    """

    kind: CanaryKind = "crafted"
    count: CanaryCount = None
    claimed_epsilon: NonNegative | None = None
    delta: Annotated[float, Field(ge=0, lt=1)] | None = None
    nonmember: Fraction = 0.1
    defender: Fraction = 0.1

    def apply(self, records: Records, seed: int, with_defender: bool = False) -> Split:
        real = _in_memory(super().apply(records, seed, with_defender))
        unused = Records.concatenate([real.calibration, real.public])
        made, roles = canaries_from(unused, self.kind, self.count, seed)
        canaries = dataclasses.replace(made.records, ids=len(records) + made.records.ids)
        none = unused.take(slice(0))
        real = dataclasses.replace(real, calibration=none, public=none)
        planting = Planting(self.kind, len(real.member), self.claimed_epsilon, self.delta, real)
        return split_of(canaries, roles, planting)


def _in_memory(split: Split) -> Split:
    """Canaries are no files, and are trained on together with the real images."""
    if not isinstance(files := split.member.features, ImageFiles):
        return split
    parts = {role: split[role] for role in split.roles}
    if (count := sum(map(len, parts.values()))) > (most := _MAX_PIXEL_BYTES // (3 * files.size**2)):
        raise InputError(
            f"Canaries need the images in memory, and {count:,} are too many. Set "
            f"split.subset={most}, or lower dataset.image_size."
        )
    return dataclasses.replace(
        split,
        **{role: part.with_features(part.features.pixels()) for role, part in parts.items()},  # type: ignore
    )
