"""Kronecker factors of the Fisher matrix, and the bases in which they are the identity."""

import torch
from torch import Tensor

MAX_SIDE = 1024  # of a factor
_DAMPING = 0.01  # of correlations


def slices_of(width: int) -> list[slice]:
    """Equal parts, each narrow enough for a factor."""
    count = -(-width // MAX_SIDE)
    return [slice(width * part // count, width * (part + 1) // count) for part in range(count)]


def spread_of(moments: Tensor) -> Tensor:
    """Of each coordinate. Adam has divided its steps by about this."""
    spread = moments.diagonal().sqrt()
    return spread + 1e-3 * spread.mean() + torch.finfo(spread.dtype).tiny ** 0.25


def whitener(moments: Tensor, damping: float = _DAMPING) -> Tensor:
    """P such that the rows `x @ P` have second moments near the identity."""
    spread = spread_of(moments).double()
    identity = torch.eye(len(moments), dtype=spread.dtype, device=spread.device)
    root = torch.linalg.cholesky(moments / spread / spread[:, None] + damping * identity)
    inverse = torch.linalg.solve_triangular(root, identity, upper=False)
    return (inverse.T / spread[:, None]).float()


def root_of(moments: Tensor) -> Tensor:
    """The symmetric square root. Muon and Shampoo have divided their steps by about this."""
    values, axes = torch.linalg.eigh(moments.double())
    values = values.clamp(min=0)
    return ((axes * (values + _DAMPING * values.mean()).sqrt()) @ axes.T).float()
