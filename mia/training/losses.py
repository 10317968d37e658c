"""The loss that each task names."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from mia.tasks.base import Loss


def padded_logits(logits: Tensor) -> Tensor:
    return functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def _cross_entropy(logits: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
    return functional.cross_entropy(padded_logits(logits), labels, reduction=reduction)


LOSSES: dict[Loss, Callable[..., Tensor]] = {
    "cross_entropy": _cross_entropy,
    "binary_cross_entropy": functional.binary_cross_entropy_with_logits,
    "squared_error": functional.mse_loss,
}
