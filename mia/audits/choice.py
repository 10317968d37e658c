"""Choose the strongest attacks that the subject allows, or find them by name."""

import dataclasses
import importlib
import pkgutil
from collections.abc import Sequence
from typing import Any

import mia.attacks
from mia.attacks.base import Attack
from mia.attacks.bayesian import Base
from mia.attacks.contrast import Contrast
from mia.attacks.learned import Learned
from mia.attacks.marginal import Marginal
from mia.attacks.surrogate import NeighbourAttack, Surrogate
from mia.data.records import Records
from mia.errors import InputError
from mia.lab.shadows import ShadowPlan

_FEW_MEMBERS = 0.15  # of the candidates: too few to show in a contrast with the public records


def without_shadows(records: Records, n_members: int, n_nonmembers: int) -> Attack:
    mixed = n_members >= _FEW_MEMBERS * (n_members + n_nonmembers / 2)
    if records.has_features:
        return Surrogate(backbone=None, contrast=mixed)
    return Contrast() if mixed else Marginal()


def with_shadows(plan: ShadowPlan, count: int) -> Attack:
    count = plan.rounded(count)
    if plan.candidates.has_features:
        return Learned(n_shadows=count, backbone=None)
    return Base(n_shadows=count)


def named(attacks: Sequence[Any], n_shadows: int | None) -> list[Attack]:
    """Attacks from their names. Objects pass as they are."""
    kinds = _kinds() if any(isinstance(attack, str) for attack in attacks) else {}

    def make(name: str) -> Attack:
        if (kind := kinds.get(name.strip().lower())) is None:
            raise InputError(
                f"There is no attack '{name}'. Choose from {', '.join(sorted(kinds))}."
            )
        options: dict[str, Any] = {"backbone": None} if issubclass(kind, NeighbourAttack) else {}
        if n_shadows is not None and "n_shadows" in {
            field.name for field in dataclasses.fields(kind)
        }:
            if n_shadows < 2:
                raise InputError(f"The attack '{name}' needs at least 2 shadows. Raise n_shadows.")
            options["n_shadows"] = n_shadows
        return kind(**options)

    return [make(attack) if isinstance(attack, str) else attack for attack in attacks]


def _kinds() -> dict[str, Any]:
    modules = pkgutil.iter_modules(mia.attacks.__path__, "mia.attacks.")
    return {
        vars(kind)["name"]: kind
        for module in modules
        for kind in vars(importlib.import_module(module.name)).values()
        if isinstance(kind, type) and hasattr(kind, "score") and "name" in vars(kind)
    }
