"""All that the weights say of some records, in a few columns."""

import math

import numpy as np
import torch

from mia.arrays import Floats
from mia.attacks.gradient.layers import Factors, LayerEvidence, blocks_of, whitened
from mia.attacks.gradient.rows import RowEvidence
from mia.data.records import Records
from mia.runtime import progress
from mia.training.weights import Traceable

_FOR_FACTORS, _FEWEST, _MOST = 1 / 6, 8192, 65_536  # of the positions
_RECORDS_PER_SHARD, _POSITIONS_PER_SHARD = 4096, 1 << 18  # they bound the memory


@torch.inference_mode(False)  # the caller may be in it
@torch.no_grad()
def evidence_of(network: Traceable, records: Records) -> Floats:
    """The records must be in random order."""
    positions = network.positions(records)
    first = next(iter({**network.layers, **network.matrices}.values()))
    device = first().device
    factors = [Factors(block) for block in blocks_of(network, device)]
    layers = list(dict.fromkeys(each.block.layer for each in factors))
    wanted = np.clip(_FOR_FACTORS * positions.sum(), _FEWEST, _MOST)
    sample = records.take(slice(np.searchsorted(positions.cumsum(), wanted) + 1))
    n_shards = max(len(records) / _RECORDS_PER_SHARD, positions.sum() / _POSITIONS_PER_SHARD)
    columns = []
    with progress.task("Reading the weights", len(sample) + len(records)) as advance:
        for trace in network.traces(sample, layers) if factors else ():
            for each in factors:
                if each.block.layer in trace.uses:
                    each.add(trace)
        advance(len(sample))
        blocks = whitened(factors)
        del factors
        for rows in np.array_split(np.arange(len(records)), min(math.ceil(n_shards), len(records))):
            by_layers = LayerEvidence(blocks, len(rows), device)
            by_rows, seen = RowEvidence(network.matrices, len(rows)), np.zeros(len(rows), bool)
            for trace in network.traces(records.take(rows), layers):
                by_layers.add(trace)
                by_rows.add(trace)
                advance(len(np.unique(trace.records[~seen[trace.records]])))
                seen[trace.records] = True
            columns.append(np.column_stack([by_layers.scores(), *by_rows.scores()]))
            del by_layers, by_rows
    return np.vstack(columns)
