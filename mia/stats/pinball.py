"""The pinball loss (Bertran et al. 2023, arXiv:2307.03694, Sec. 3)."""

from typing import Any


# NumPy arrays and torch tensors both do: training and evaluation share this formula.
def pinball_loss[Array: Any](thresholds: Array, signal: Array, fpr: Array) -> Array:
    """max(a (q - s), (1 - a)(s - q)), least in the mean where P(s > q) = a.

    `thresholds` is (..., N, L), `signal` (..., N), and `fpr` holds the L levels a.
    """
    excess = signal[..., None] - thresholds
    return excess.clip(min=0) - fpr * excess
