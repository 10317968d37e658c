"""Measure how much a model reveals about who was in its training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mia.audits.api import audit, audit_scores, infer
    from mia.audits.epsilon import audit_epsilon
    from mia.hardening.api import harden

__all__ = ["audit", "audit_epsilon", "audit_scores", "harden", "infer"]

_MODULES = {"audit_epsilon": "mia.audits.epsilon", "harden": "mia.hardening.api"}


def __getattr__(name: str) -> Any:
    """On first use, so that `mia --help` imports no NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'mia' has no attribute '{name}'")
    return getattr(import_module(_MODULES.get(name, "mia.audits.api")), name)
