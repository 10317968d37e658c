"""The shares of a model's labels on noisy copies, as a stand-in for its probabilities."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mia.arrays import Floats, Ints
from mia.attacks.attacker import Attacker
from mia.data.noise import Noise
from mia.data.records import Records
from mia.lab.handles import LabModel, MemoryModel
from mia.lab.shadows import Shadows
from mia.runtime.seeds import derive_rng, derive_seed

# Faint noise shows the pockets of trees, and strong noise the margins of networks.
_LEVELS = (0.3, 0.65, 1.1)  # times the level at which the labels are half forgotten
_MAX_LEVEL, _MAX_DONORS = 0.9, 5000
_TUNING_SHARE, _TUNING_STEPS, _TUNING_COPIES, _TUNING_RECORDS = 0.05, 4, 16, 400
_LOGIT_RANGE = 6.0


def tuned_noise(target: LabModel, records: Records, queries: int, seed: int) -> list[Noise]:
    """At most so many queries a record, tuning included. The records' roles play no part."""
    order = derive_rng(seed, "donors").permutation(len(records))
    donors, each = records.take(order[:_MAX_DONORS]), _TUNING_STEPS * _TUNING_COPIES
    size = min(int(_TUNING_SHARE * queries * len(records)) // each + 1, _TUNING_RECORDS)
    rows = order[: min(size, len(donors))]
    sample, own = records.take(rows), target.logits(records)[rows].argmax(axis=1)
    low, high = 0.0, 1.0
    for _ in range(_TUNING_STEPS):
        noise = Noise(donors, (low + high) / 2, _TUNING_COPIES, derive_seed(seed, "tuning"))
        shares = target.votes(sample, noise) / _TUNING_COPIES
        kept, by_chance = shares[np.arange(len(own)), own].mean(), shares.mean(axis=0)[own].mean()
        low, high = (noise.level, high) if kept > (1 + by_chance) / 2 else (low, noise.level)
    n_copies = max(int(queries - each * len(sample) / len(records)) // len(_LEVELS), 1)
    return [
        Noise(donors, min(factor * (low + high) / 2, _MAX_LEVEL), n_copies, derive_seed(seed, at))
        for at, factor in enumerate(_LEVELS)
    ]


def polled(model: LabModel, records: Records, noises: Sequence[Noise]) -> LabModel:
    """A model that answers for these records, in the order of their ids, with its pooled votes."""
    shares = _Shares(records.ids, np.sum([model.votes(records, each) for each in noises], axis=0))
    return MemoryModel(shares, shares, 0)


def voting(attacker: Attacker, records: Records, noises: Sequence[Noise]) -> Attacker:
    """One whose target and shadows are polled."""

    def shadows(count: int) -> Shadows:
        pool = attacker.shadows(count)
        return Shadows(pool.plan, [polled(model, records, noises) for model in pool.models])

    target = polled(attacker.target, records, noises)
    return dataclasses.replace(attacker, target=target, shadows=shadows)


@dataclass(frozen=True, eq=False)
class _Shares:
    ids: Ints  # sorted
    votes: Ints

    def logits(self, records: Records) -> Floats:
        """Under a root all shares are equally noisy. A logarithm would let the rarest rule."""
        votes = self.votes[np.searchsorted(self.ids, records.ids)]
        return _LOGIT_RANGE * np.sqrt(votes / votes.sum(axis=1, keepdims=True), dtype=np.float32)
