"""Queries in batches, so that memory does not grow with the number of records."""

from collections.abc import Callable

import numpy as np

from mia.arrays import Floats
from mia.data.records import Records
from mia.runtime import progress

_EQUAL_BATCH = 192  # a multiple of the tiles that matrix products work in


def in_batches(query: Callable[[Records], Floats], records: Records) -> Floats:
    size, outputs = records.modality.batch_size(records.features), []
    with progress.task("Querying", len(records), announce=False) as advance:
        for start in range(0, len(records), size):
            outputs.append(np.asarray(query(records.take(slice(start, start + size)))))
            advance(min(size, len(records) - start))
    return np.concatenate(outputs)


def in_equal_batches(query: Callable[[Records], Floats], records: Records) -> Floats:
    """A network rounds by the shape of its batch. Filled to one shape, it answers alike in any."""
    outputs = []
    for start in range(0, len(records), _EQUAL_BATCH):
        rows = np.arange(start, min(start + _EQUAL_BATCH, len(records)))
        outputs.append(np.asarray(query(records.take(np.resize(rows, _EQUAL_BATCH))))[: len(rows)])
    return np.concatenate(outputs)
