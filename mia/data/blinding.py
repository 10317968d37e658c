"""Take from a split everything that would tell an attack a candidate's role."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia.arrays import Ints
from mia.data.records import Records
from mia.data.split import CANDIDATE_ROLES, Split
from mia.seeds import derive_rng

HELD_OUT_SHARE = 0.15  # of the public records


@dataclass(frozen=True)
class Blinded:
    """A split as attacks see it, with the key to it, which they never get."""

    candidates: Records
    public: Records
    held_out: Records
    roles: Ints  # of each candidate, as an index into CANDIDATE_ROLES
    record_ids: Ints  # of each candidate in the dataset

    @classmethod
    def of(cls, split: Split, seed: int) -> "Blinded":
        rng = derive_rng(seed, "blinding")
        parts = [split[role] for role in CANDIDATE_ROLES]
        roles = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        order = rng.permutation(len(roles))
        candidates = Records.concatenate(parts).take(order)
        public = _renumbered(split.public.take(rng.permutation(len(split.public))), len(order))
        n_held_out = max(round(HELD_OUT_SHARE * len(public)), 1)
        return cls(
            _renumbered(candidates, 0),
            public.take(slice(n_held_out, None)),
            public.take(slice(n_held_out)),
            roles[order],
            candidates.ids,
        )

    def by_role(self, values: np.ndarray) -> list[Any]:
        """The values of the members, the non-members and the calibration records."""
        return [values[self.roles == role] for role in range(len(CANDIDATE_ROLES))]


def _renumbered(records: Records, start: int) -> Records:
    """Ids may follow roles, as in a file that lists its members first."""
    return dataclasses.replace(records, ids=start + np.arange(len(records)))
