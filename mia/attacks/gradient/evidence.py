"""All that the weights say of some records, in a few columns."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from mia.arrays import Floats, Ints
from mia.attacks.gradient.layers import Factors, Whitened, blocks_of, whitened
from mia.attacks.gradient.rows import RowEvidence
from mia.attacks.gradient.shares import Shares
from mia.data.records import Records
from mia.runtime import progress
from mia.training.weights import Trace, Traceable

_FOR_FACTORS, _FEWEST, _MOST = 1 / 6, 8192, 65_536  # of the positions
_GROUP, _SHARD = 4096, 32_768  # records, whose sketches are held in memory, and on disk


@torch.inference_mode(False)  # the caller may be in it
@torch.no_grad()
def evidence_of(network: Traceable, records: Records) -> Floats:
    """The records must be in random order."""
    device = next(iter({**network.layers, **network.matrices}.values()))().device
    positions = network.positions(records).cumsum()
    wanted = np.clip(_FOR_FACTORS * positions[-1], _FEWEST, _MOST)
    sample = records.take(slice(np.searchsorted(positions, wanted) + 1))
    with progress.task("Reading the weights", len(sample) + len(records)) as advance:
        blocks = _blocks(network, sample, device, advance)
        layers = list(dict.fromkeys(each.block.layer for each in blocks))
        by_rows, by_layers = RowEvidence(network.matrices, len(records)), []
        for shard in _parts(np.arange(len(records)), _SHARD):
            shares = Shares(blocks, len(shard), device)
            for rows in _parts(shard, _GROUP):
                with shares.group(len(rows)):
                    for trace in _counted(network.traces(records.take(rows), layers), advance):
                        shares.add(trace)
                        by_rows.add(trace, rows[0])
            by_layers.append(shares.scores())
        return np.column_stack([np.concatenate(by_layers), *by_rows.scores()])


def _blocks(
    network: Traceable, sample: Records, device: torch.device, advance: progress.Advance
) -> list[Whitened]:
    factors = [Factors(block) for block in blocks_of(network, device)]
    layers = list(dict.fromkeys(each.block.layer for each in factors))
    for trace in _counted(network.traces(sample, layers), advance) if factors else ():
        for each in factors:
            if each.block.layer in trace.uses:
                each.add(trace)
    return whitened(factors)


def _parts(rows: Ints, most: int) -> list[Ints]:
    return np.array_split(rows, math.ceil(len(rows) / most))


def _counted(traces: Iterable[Trace], advance: progress.Advance) -> Iterator[Trace]:
    seen = set[int]()
    for trace in traces:
        yield trace
        advance(len(new := set(trace.records.tolist()) - seen))
        seen |= new
