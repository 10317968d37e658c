"""What may be varied in a model's training, and how to train with some settings."""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from mia.adapters.scikit_learn.parts import steps_of
from mia.adapters.scikit_learn.refitting import seeded_copy, unfitted
from mia.errors import InputError
from mia.hardening import methods
from mia.hardening.knobs import Knob, knobs_of

Settings = dict[str, Any]
METHOD, EPSILON = "method", "epsilon"  # beside an estimator's own settings

_RUNGS = (0.3, 0.5, 0.7, 0.9)  # of the way from leaky to safe
_EPSILONS = Knob(EPSILON, 30.0, 1.0)
_LOGARITHMIC = 10  # a range whose ends differ by this factor


@dataclass(frozen=True)
class Recipes(ABC):
    space: dict[str, BaseDistribution]

    @abstractmethod
    def fit(self, settings: Settings, data: tuple[Any, ...], seed: int) -> Any: ...

    @abstractmethod
    def code(self, settings: Settings) -> str:
        """That fits such a model."""

    def method(self, settings: Settings) -> str:
        return "plain"

    def first_tried(self) -> list[Settings]:
        """Each numeric range from one end to the other. Choices take their turns."""
        shares = np.linspace(0, 1, len(_RUNGS) + 2)[1:-1]
        return [
            {name: _along(each, share, turn) for name, each in self.space.items()}
            for turn, share in enumerate(shares)
        ]


@dataclass(frozen=True)
class OwnRecipes(Recipes):
    train: Callable[..., Any]

    def fit(self, settings: Settings, data: tuple[Any, ...], seed: int) -> Any:
        if (model := self.train(*data, **settings)) is None:
            raise InputError("`train` returned nothing")
        return model

    def code(self, settings: Settings) -> str:
        return f"train(..., {_keywords(settings)})"


@dataclass(frozen=True)
class EstimatorRecipes(Recipes):
    """Without settings, it is the model's own recipe."""

    recipe: Any
    knobs: dict[str, Knob]
    fixed: Settings
    written: str  # the recipe, as its owner gets it

    def fit(self, settings: Settings, data: tuple[Any, ...], seed: int) -> Any:
        X, y = data
        model = seeded_copy(copy.deepcopy(self.recipe).set_params(**self._own(settings)), seed)
        with warnings.catch_warnings(action="ignore"):  # stopping early is meant
            if self.method(settings) == "distilled":
                return methods.distilled(model, seeded_copy(self.recipe, seed), X, y, seed)
            if self.method(settings) == "dp_sgd":
                return methods.with_dp_sgd(model, X, y, settings[EPSILON], seed)
            model.fit(X, y)
        return model

    def code(self, settings: Settings) -> str:
        model = f"{self.written}.set_params({_keywords(self._own(settings))})"
        if self.method(settings) == "distilled":
            return f"mia.hardening.methods.distilled({model}, {self.written}, X, y)"
        if self.method(settings) == "dp_sgd":
            return f"mia.hardening.methods.with_dp_sgd({model}, X, y, {settings[EPSILON]})"
        return f"{model}.fit(X, y)"

    def first_tried(self) -> list[Settings]:
        if not self.knobs:
            return [{}, *super().first_tried()]
        ladder = [{name: _turned(k, share) for name, k in self.knobs.items()} for share in _RUNGS]
        if not isinstance(choice := self.space.get(METHOD), CategoricalDistribution):
            return [{}, *ladder]
        plain = [rung | {METHOD: "plain"} for rung in ladder]
        return [{}, *plain, *(ladder[1] | {METHOD: other} for other in choice.choices[1:])]

    def method(self, settings: Settings) -> str:
        """In a space of the user's, a setting of that name is the estimator's."""
        return settings.get(METHOD, "plain") if self.knobs else "plain"

    def _own(self, settings: Settings) -> Settings:
        extra = (METHOD, EPSILON) if self.knobs else ()
        own = {name: value for name, value in settings.items() if name not in extra}
        return own and own | self.fixed


def recipes_for(
    model: Any,
    train: Callable[..., Any] | None,
    space: Mapping[str, Any] | None,
    members: Any,
    n_members: int,
) -> Recipes:
    given = {name: _distribution(name, each) for name, each in (space or {}).items()}
    is_estimator = hasattr(model, "get_params") and hasattr(model, "fit")
    if train and given:
        return OwnRecipes(given, train)
    if train or not is_estimator:
        raise InputError(
            "To vary this model's training, give both `train(X, y, **settings)` and a `space`, "
            'such as {"epochs": (2, 30), "optimizer": ["sgd", "adam"]}.'
        )
    recipe = unfitted(model)
    written = (
        "clone(model.best_estimator_)" if hasattr(model, "best_estimator_") else "clone(model)"
    )
    if given:
        return EstimatorRecipes(given, recipe, {}, {}, written)
    knobs, fixed = knobs_of(recipe, n_members)
    if not knobs:
        raise InputError(
            f"mia knows no setting of this {type(model).__name__} that governs leakage. Give a "
            '`space` of some, such as {"max_depth": (2, 12)}.'
        )
    others = ["distilled"] * (isinstance(members, pd.DataFrame | np.ndarray) and members.ndim == 2)
    last = steps_of(model)[-1]
    if type(last).__name__ == "MLPClassifier" and last.activation in ("relu", "tanh"):
        others += ["dp_sgd"] * (last.out_activation_ == "softmax" or last.n_outputs_ == 1)
    knobs |= {EPSILON: _EPSILONS} if "dp_sgd" in others else {}
    own = {name: _range(k.leaky, k.safe, log=True) for name, k in knobs.items()}
    own |= {METHOD: CategoricalDistribution(["plain", *others])} if others else {}
    return EstimatorRecipes(own, recipe, knobs, fixed, written)


def rounded(settings: Settings, space: Mapping[str, BaseDistribution]) -> Settings:
    """Two digits are easier to paste, and no worse."""

    def short(value: Any, own: BaseDistribution) -> Any:
        if not isinstance(own, FloatDistribution) or own.step:
            return value
        return min(max(float(f"{value:.2g}"), own.low), own.high)

    return {name: short(value, space[name]) for name, value in settings.items()}


def _distribution(name: str, given: Any) -> BaseDistribution:
    if isinstance(given, BaseDistribution):
        return given
    if isinstance(given, list) and given:
        with warnings.catch_warnings(action="ignore"):  # they need not be stored: their places are
            return CategoricalDistribution(given)
    is_pair = isinstance(given, tuple) and len(given) == 2
    if is_pair and all(isinstance(end, int | float) for end in given):
        low, high = sorted(given)
        return _range(low, high, log=low > 0 and high >= _LOGARITHMIC * low)
    raise InputError(
        f"space['{name}'] is {given!r}. Give a range as (low, high), choices as a list, or a "
        "distribution of Optuna."
    )


def _range(low: float, high: float, log: bool) -> BaseDistribution:
    low, high = sorted((low, high))
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, log)
    return FloatDistribution(low, high, log)


def _turned(knob: Knob, share: float) -> float:
    value = knob.leaky * (knob.safe / knob.leaky) ** (share if knob.on_ladder else 0.6)
    return round(value) if isinstance(knob.leaky, int) and isinstance(knob.safe, int) else value


def _along(own: Any, share: float, turn: int) -> Any:
    if isinstance(own, CategoricalDistribution):
        return own.choices[turn % len(own.choices)]
    low, high = own.low, own.high
    value = low * (high / low) ** share if own.log else low + share * (high - low)
    return low + own.step * math.floor((value - low) / own.step + 0.5) if own.step else float(value)


def _keywords(settings: Settings) -> str:
    if all(name.isidentifier() for name in settings):
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())
    return f"**{settings!r}"
