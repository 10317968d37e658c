"""Whose each row of an audit is."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mia.arrays import Ints, Mask
from mia.data.groups import person_codes
from mia.errors import InputError


class Persons(NamedTuple):
    codes: Ints | None = None  # None: every row is a person of its own
    n_shared: int = 0  # ids that members and non-members both have


def persons_of(person: pd.Series | None, ids: pd.Series | None, is_member: Mask) -> Persons:
    """Ids that repeat within a side name people too. Other ids may be each side's row numbers."""
    if person is not None:
        codes = person_codes(person)
        if len(shared := np.intersect1d(codes[is_member], codes[~is_member])):
            raise InputError(
                f"The members and the non-members share {len(shared):,} of the people, "
                f"such as '{person.iloc[np.argmax(codes == shared[0])]}'. Anyone with a row in "
                "training is a member: remove their rows from the non-members, or split by person "
                "and train again."
            )
        return Persons(codes)
    if ids is None:
        return Persons()
    codes = pd.factorize(ids.mask(ids == ""))[0]
    codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)  # no id, no other rows
    members, others = pd.unique(codes[is_member]), pd.unique(codes[~is_member])
    if len(members) + len(others) == len(codes):
        return Persons()
    n_shared = int(np.isin(others, members).sum())
    # If most are on both sides, the split was by row, and rows are what was drawn.
    return Persons(2 * codes + is_member if 2 * n_shared < len(others) else None, n_shared)
