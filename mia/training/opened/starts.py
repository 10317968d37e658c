"""Which weight of a base each of a tuned network's weights started from."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_COMPARED, _LEAST_CORRELATION = 1 << 14, 0.3


@torch.no_grad()
def starts_in(base: Iterable[Tensor], module: nn.Module) -> dict[str, Tensor]:
    """By likeness, as wrappers rename weights, and a new head can have the old one's name."""
    by_shape = defaultdict(list)
    for weight in base:
        by_shape[weight.shape].append(weight.detach())
    starts = {}
    for name, weight in module.named_parameters():
        if weight.ndim > 1 and (alike := by_shape[weight.shape]):
            likeness = torch.stack([*map(_profile, alike)]) @ _profile(weight)
            if likeness.max() > max(_LEAST_CORRELATION, 6 * weight.numel() ** -0.5):
                starts[name] = alike[int(likeness.argmax())]
    return starts


def _profile(weight: Tensor) -> Tensor:
    values = weight.flatten()[:: -(-weight.numel() // _COMPARED) | 1].float().cpu()
    return nn.functional.normalize(values - values.mean(), dim=0)
