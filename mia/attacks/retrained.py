"""What stand-ins with the target's trunk and a new last stage say about each record."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mia.arrays import Floats, Ints
from mia.data.records import Records
from mia.runtime import progress
from mia.runtime.seeds import derive_rng
from mia.training.weights import Weights

NAME = "retrained 1"  # with the version of all the code behind the cached columns
_CELLS_PER_SHARD, _FEWEST_IN_SHARD = 1 << 27, 512


class Retrained(NamedTuple):
    """Signals, in the columns of one matrix."""

    target: Floats
    labels_in: Floats  # of the stand-in that was trained on the record's label
    labels_out: Floats  # of its pair, which was trained on the other half
    distilled_in: Floats  # the same for two that were trained on the target's outputs
    distilled_out: Floats

    @property
    def excess(self) -> Floats:
        return self.target - self.distilled_out


def retrained(weights: Weights, records: Records) -> Floats:
    """The records must be in random order. Without a last stage there are no columns."""
    from mia.training.open_network import OpenNetwork
    from mia.training.opened.last_stage import LastStage
    from mia.training.opened.retraining import Retraining

    with weights.opened() as network:
        stage = LastStage.of(network, records) if isinstance(network, OpenNetwork) else None
        if not stage:
            return np.zeros((len(records), 0))
        size = max(_CELLS_PER_SHARD // stage.width, _FEWEST_IN_SHARD)
        people, n_shards = records.people, math.ceil(len(records) / size)
        columns = np.empty((len(records), len(Retrained._fields)))
        with progress.task("Retraining the last stage", 4 * n_shards) as advance:
            for shard in np.array_split(np.arange(len(people)), n_shards):
                rows: Ints = people.rows_of(shard)
                training = Retraining.of(stage, own := records.take(rows))
                signals = [own.task.signal(training.target, own.labels)]
                for seed, fit in enumerate((training.on_labels, training.distilled)):
                    signals += _in_and_out(fit, own, seed)
                    advance(2)
                columns[rows] = np.column_stack(signals)
                training.restore()
        return columns


def _in_and_out(fit: Callable[[Ints, int], Floats], records: Records, seed: int) -> list[Floats]:
    """The signals under a pair of stand-ins, which share the people out between them."""
    people = records.people
    half = derive_rng(seed, "halves").permutation(len(people))[people.of_row] % 2
    outputs = (fit(np.flatnonzero(half == side), 2 * seed + side) for side in (0, 1))
    pair = [records.task.signal(each, records.labels) for each in outputs]
    return [half.choose(pair), (1 - half).choose(pair)]
