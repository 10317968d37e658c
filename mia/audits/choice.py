"""Choose the strongest attacks that the subject allows, or find them by name."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from mia.attacks.base import Attack, attack_named, needs_of
from mia.attacks.bayesian import Base
from mia.attacks.boundary import Boundary
from mia.attacks.combined import Combined
from mia.attacks.contrast import Contrast
from mia.attacks.gradient import Gradient
from mia.attacks.learned import Learned
from mia.attacks.marginal import Marginal
from mia.attacks.needs import Means
from mia.attacks.regression import RegressionAttack
from mia.attacks.regressors.language import LanguageRegressor
from mia.attacks.stored import Stored
from mia.attacks.surrogate import NeighbourAttack, Surrogate
from mia.errors import InputError
from mia.lab.shadows import ShadowPlan
from mia.tasks.scores import Scores

_FEW_MEMBERS = 0.15  # of the candidates: too few to show in a contrast with the public records


def are_mixed(n_members: int, n_nonmembers: int) -> bool:
    return n_members >= _FEW_MEMBERS * (n_members + n_nonmembers / 2)


def without_shadows(means: Means, n_members: int, n_nonmembers: int) -> Attack:
    if isinstance(means.task, Scores):  # the user's score is the attack
        return Marginal()
    mixed = are_mixed(n_members, n_nonmembers)
    return _first_able(
        means, Surrogate(backbone=None, contrast=mixed), Contrast() if mixed else Marginal()
    )


def on_the_file(means: Means, mixed: bool) -> list[Attack]:
    both = Stored(contrast=mixed), Gradient(contrast=mixed)
    return [attack for attack in both if not attack.needs.unmet(means)]


def on_everything(means: Means, mixed: bool, n_shadows: int, retrain: bool) -> list[Attack]:
    """Only where the file adds to the answers."""
    attack = Combined(n_shadows=n_shadows, retrain=retrain, contrast=mixed, backbone=None)
    needs = (attack := attack.within(means)).needs
    return [attack] if needs.weights and not needs.unmet(means) else []


def with_shadows(means: Means, plan: ShadowPlan, count: int) -> Attack:
    count = plan.rounded(count)
    return _first_able(means, Learned(n_shadows=count, backbone=None), Base(n_shadows=count))


def _first_able(means: Means, *attacks: Attack) -> Attack:
    """Or else the last, whose check will say what it lacks."""
    return next((attack for attack in attacks if not needs_of(attack).unmet(means)), attacks[-1])


def chosen(attacks: Sequence[Any], n_shadows: int | None, on_text: bool = False) -> list[Attack]:
    """Attacks from their names. Objects pass as they are."""

    def make(name: str) -> Attack:
        attack = attack_named(name)()
        if isinstance(attack, NeighbourAttack):  # an audit downloads nothing
            attack = dataclasses.replace(attack, backbone=None)
        if isinstance(attack, RegressionAttack) and on_text:
            attack = dataclasses.replace(attack, regressor=LanguageRegressor())
        if n_shadows is None or not (needs_of(attack).shadows or isinstance(attack, Boundary)):
            return attack
        if n_shadows < 2 and not isinstance(attack, Combined | Boundary):
            raise InputError(f"The attack '{name}' needs at least 2 shadows. Raise n_shadows.")
        return dataclasses.replace(attack, n_shadows=n_shadows)

    return [make(attack) if isinstance(attack, str) else attack for attack in attacks]
