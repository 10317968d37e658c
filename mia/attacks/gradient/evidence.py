"""All that the weights say of some records, in a few columns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

import numpy as np
import torch

from mia.arrays import Floats, Ints
from mia.attacks.gradient.layers import Factors, Optimizer, blocks_of, whitened
from mia.attacks.gradient.rows import RowEvidence
from mia.attacks.gradient.shares import Shares, Solution
from mia.data.records import Records
from mia.runtime import progress
from mia.training.open_network import OpenNetwork
from mia.training.opened.tracing import TracedNetwork
from mia.training.weights import Opened, Trace, Traceable

_FOR_FACTORS, _FEWEST, _MOST = 1 / 6, 8192, 65_536  # of the positions
_GROUP, _SHARD = 4096, 32_768  # records, whose sketches are held in memory, and on disk


@torch.inference_mode(False)  # the caller may be in it
@torch.no_grad()
def evidence_of(network: Opened, records: Records) -> Floats:
    """The records must be in random order.

    A text model's columns all rise with membership. Another network's are those that
    `NetworkEvidence` names.
    """
    if not isinstance(network, OpenNetwork):
        solutions, by_rows = _solved(network, records, ["adam"])
        # Between a share's significance and its size, which a long gradient hides.
        scores = [s.shares[:, 0] / np.sqrt(s.precision * s.lengths) for s in solutions]
        return np.column_stack([np.concatenate(scores), *by_rows])
    solutions, by_rows = _solved(TracedNetwork.of(network, records), records, get_args(Optimizer))
    context = [np.log([s.lengths, s.precision]).T for s in solutions]
    errors = [np.sqrt(s.precision * (1 - s.ridge * s.precision).clip(min=1e-3)) for s in solutions]
    scores = [s.shares / error[:, None] for s, error in zip(solutions, errors, strict=True)]
    return np.column_stack([np.concatenate(context), np.concatenate(scores), *by_rows])


def _solved(
    network: Traceable, records: Records, optimizers: Sequence[Optimizer]
) -> tuple[list[Solution], list[Floats]]:
    """For the layers, shard by shard, and a column for each way in which rows are looked up."""
    device = next(iter({**network.layers, **network.matrices}.values()))().device
    positions = network.positions(records).cumsum()
    wanted = np.clip(_FOR_FACTORS * positions[-1], _FEWEST, _MOST)
    sample = records.take(slice(np.searchsorted(positions, wanted) + 1))
    with progress.task("Reading the weights", len(sample) + len(records)) as advance:
        blocks = whitened(_factors(network, sample, device, advance), optimizers)
        layers = list(dict.fromkeys(each.block.layer for each in blocks))
        by_rows, solutions = RowEvidence(network.matrices, len(records)), []
        for shard in _parts(np.arange(len(records)), _SHARD):
            shares = Shares(blocks, len(shard), len(optimizers), device)
            for rows in _parts(shard, _GROUP):
                with shares.group(len(rows)):
                    for trace in _counted(network.traces(records.take(rows), layers), advance):
                        shares.add(trace)
                        by_rows.add(trace, rows[0])
            solutions.append(shares.solution())
        return solutions, by_rows.scores()


def _factors(
    network: Traceable, sample: Records, device: torch.device, advance: progress.Advance
) -> list[Factors]:
    factors = [Factors(block) for block in blocks_of(network, device)]
    layers = list(dict.fromkeys(each.block.layer for each in factors))
    for trace in _counted(network.traces(sample, layers), advance) if factors else ():
        for each in factors:
            if each.block.layer in trace.uses:
                each.add(trace)
    return factors


def _parts(rows: Ints, most: int) -> list[Ints]:
    return np.array_split(rows, math.ceil(len(rows) / most))


def _counted(traces: Iterable[Trace], advance: progress.Advance) -> Iterator[Trace]:
    seen = set[int]()
    for trace in traces:
        yield trace
        advance(len(new := set(trace.records.tolist()) - seen))
        seen |= new
