"""Measure how much a model reveals about who was in its training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mia.audits.api import audit, audit_scores, infer
    from mia.hardening.api import harden

__all__ = ["audit", "audit_scores", "harden", "infer"]


def __getattr__(name: str) -> Any:
    """On first use, so that `mia --help` imports no NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'mia' has no attribute '{name}'")
    return getattr(import_module(f"mia.{'hardening' if name == 'harden' else 'audits'}.api"), name)
