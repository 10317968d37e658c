"""Encoded records in windows, and those in batches of like length."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mia.arrays import Ints, Mask
from mia.training.language.wording import Encoded

_TOKENS, _TOKENS_ON_GPU = 1024, 8192  # in a batch; a backward pass holds every layer's values
_MOST_PADDING = 0.15  # of a batch that is worth running on its own


class Window(NamedTuple):
    record: int
    first_row: int  # of its scored tokens, among those of all records
    ids: Ints
    scored: Mask


class Batch(NamedTuple):
    """Padded on the right, where a causal model does not look."""

    records: Ints  # of each window
    rows: Ints  # of the scored tokens
    inputs: Tensor
    present: Tensor  # the inputs that are no padding
    scored: Tensor  # the inputs whose next token is scored
    targets: Tensor  # those next tokens


def windows_of(records: Sequence[Encoded], size: int) -> Iterator[Window]:
    """Each token is scored once, with at least half a window before it or all that there is."""
    row = 0
    for number, (ids, scored, *_) in enumerate(records):
        start = done = 0
        while done < len(ids):
            own = scored[start : start + size].copy()
            own[: done - start] = False
            if own.any():
                length = np.flatnonzero(own)[-1] + 1
                yield Window(number, row, ids[start : start + length], own[:length])
            row, done, start = row + int(own.sum()), start + size, start + max(size // 2, 1)


def batches_of(
    records: Sequence[Encoded], size: int, device: torch.device, backward: bool = False
) -> Iterator[Batch]:
    """By length and content, so that the records' order changes nothing, not even the rounding."""
    most = _TOKENS_ON_GPU if device.type == "cuda" and not backward else _TOKENS
    few = most // 4
    group: list[Window] = []
    held = 0
    for window in sorted(windows_of(records, size), key=lambda w: (len(w.ids), w.ids.tobytes())):
        padded, real = (len(group) + 1) * len(window.ids), held + len(window.ids)
        if group and (padded > most or (held > few and real < (1 - _MOST_PADDING) * padded)):
            yield _batch(group, device)
            group, real = [], len(window.ids)
        group, held = [*group, window], real
    if group:
        yield _batch(group, device)


def _batch(windows: list[Window], device: torch.device) -> Batch:
    def padded(rows: list[np.ndarray]) -> Tensor:
        return pad_sequence(list(map(torch.from_numpy, rows)), batch_first=True).to(device)

    ids, scored = padded([each.ids for each in windows]), padded([e.scored[1:] for e in windows])
    return Batch(
        np.array([each.record for each in windows]),
        np.concatenate([each.first_row + np.arange(each.scored.sum()) for each in windows]),
        ids[:, :-1],
        padded([np.ones(len(each.ids) - 1, bool) for each in windows]),
        scored,
        ids[:, 1:][scored],
    )
