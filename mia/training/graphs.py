"""Training steps as CUDA graphs.

Python takes longer to launch a small network's kernels than a GPU to run them. A graph records the
launches of one whole step, the optimiser's included, and repeats them with a single call.
"""

import functools
import warnings
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[..., Tensor]

_PLAIN_STEPS = 3  # first, in which libraries choose their kernels and the optimiser its memory


def replayed(step: Step, optimizer: torch.optim.Optimizer, device: torch.device) -> Step:
    """`step` takes tensors on the device. All else that it reads may change only in place."""
    if device.type != "cuda":
        return step
    for group in optimizer.param_groups:
        group["lr"] = torch.tensor(float(group["lr"]), device=device)
        if "capturable" in group:
            group["capturable"] = True
    optimizer.load_state_dict(optimizer.state_dict())  # which moves its step counts to the device
    return _Graphs(step, device)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    """Each group gets its `rate_share`, if it has one."""
    for group in optimizer.param_groups:
        own = rate * group.get("rate_share", 1)
        group["lr"] = group["lr"].fill_(own) if torch.is_tensor(group["lr"]) else own


class _Graphs:
    """One for each shape of batch. Every call is one real step, whether replayed or not."""

    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._device = step, device
        self._stream = _stream_of(device)
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self._graphs: dict[tuple[torch.Size, ...], Step] = {}

    def __call__(self, *batch: Tensor) -> Tensor:
        shapes = tuple(part.shape for part in batch)
        if known := self._graphs.get(shapes):
            return known(*batch)
        self._calls[shapes] += 1
        loss, has_waited = self._watched(batch)
        if self._calls[shapes] == _PLAIN_STEPS:
            # A graph holds its memory, beside that for queries. A step so large gains nothing.
            free, _ = torch.cuda.mem_get_info(self._device)
            is_large = 2 * torch.cuda.memory_reserved(self._device) > free
            self._graphs[shapes] = self._step if has_waited or is_large else self._recorded(batch)
        return loss

    def _watched(self, batch: tuple[Tensor, ...]) -> tuple[Tensor, bool]:
        """A plain step, and whether Python waited for the GPU in it, which no graph can repeat."""
        usual, mode = torch.cuda.current_stream(self._device), torch.cuda.get_sync_debug_mode()
        self._stream.wait_stream(usual)
        with warnings.catch_warnings(record=True, action="always") as seen:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                with torch.cuda.stream(self._stream):
                    loss = self._step(*batch)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        usual.wait_stream(self._stream)
        return loss.clone(), any("called a synchronizing" in str(each.message) for each in seen)

    def _recorded(self, batch: tuple[Tensor, ...]) -> Step:
        graph, inputs = torch.cuda.CUDAGraph(), [part.clone() for part in batch]
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            loss = self._step(*inputs)

        def replay(*batch: Tensor) -> Tensor:
            for own, part in zip(inputs, batch, strict=True):
                own.copy_(part)
            graph.replay()
            return loss.clone()

        return replay


_stream_of = functools.cache(torch.cuda.Stream)  # each new one would get a workspace of its own
