"""What an attack declares that it needs, and whether it can have that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mia.tasks.base import Task

SHADOWS_NEED = (
    "Shadows need labels, and a model that can be cloned and refitted or a `train` function. "
    "Give those, or choose attacks without shadows, such as surrogate"
)
NO_NETWORK = "the target is no network. Choose another attack, such as surrogate"
OR_API = 'If the model is only served, give release="api" or --release api'
IS_API, IS_DEFENDED = "the release is an API", "a defense of the answers keeps that hidden"
GIVE_BASE = "Give that as base= or --base, or its saved answers as base_logprobs"


@dataclass(frozen=True, kw_only=True)
class Needs:
    """One check reads this before any work, and so does an audit's choice of attacks.

    Args:
        outputs: "classes" for a classifier with one class a record, "probabilities" for any
            classifier, "tokens" for a language model, "records" for any other model, or "any".
        base: It compares a language model with the one that it was tuned from.
        distributions: It reads a language model's probabilities of other tokens too.
        weights: It reads the target's weights, and so stands for an attacker who has the file.
        gradients: It compares the weights with those that training started from.
        stored_rows: It reads traces of the training rows that the target's file holds.
        features: The attack reads the records' features.
        live_queries: It asks the target about records that it has altered.
        shadows: How many shadow models it trains.
        shared_pool: They are the ones that all attacks share.
        online: It needs shadows that were trained on the candidates.
        fewest_shadows: The fewest that work, when each candidate is IN one of so many.
        searches: It tunes a model of its own, which `search_seed` does once for all seeds.

    Example:
        >>> from mia.tasks.classification import Classification
        >>> Needs(features=True).unmet(Means(Classification(), features=False))[:27]
        "needs the records' features"
    """

    outputs: Literal["any", "probabilities", "classes", "tokens", "records"] = "any"
    base: bool = False
    distributions: bool = False
    weights: bool = False
    gradients: bool = False
    stored_rows: bool = False
    features: bool = False
    live_queries: bool = False
    shadows: int = 0
    shared_pool: bool = True
    online: bool = False
    fewest_shadows: Callable[[int], int] | None = None
    searches: bool = False

    def unmet(self, means: "Means") -> str | None:
        """The first need that is not met, with the remedy."""
        task = means.task
        kinds = {
            "classes": (task.has_classes, "one class a record"),
            "probabilities": (task.has_probabilities, "a classifier's probabilities"),
            "tokens": (task.has_tokens, "a causal language model"),
            "records": (not task.has_tokens, "one answer a record"),
            "any": (True, ""),
        }
        is_met, what = kinds[self.outputs]
        if not is_met:
            return f"needs {what}, and the task is {task.name}. Choose another, such as surrogate"
        if self.base and not means.base:
            return f"needs the model that this one was tuned from. {GIVE_BASE}"
        if self.distributions and not means.distributions:
            return "needs the probabilities of all tokens, which were not saved. Give the model"
        if self.weights and means.without_file:
            return f"reads the model's file, but {means.without_file}. Choose another attack"
        if self.stored_rows and not means.stored_rows:
            return (
                "needs an audited model that keeps traces of its training rows, such as nearest "
                "neighbours or trees"
            )
        if self.gradients and means.without_gradients:
            return (
                f"reads what training added to a network's weights, but {means.without_gradients}"
            )
        if self.features and not means.features:
            return "needs the records' features. Give them, or choose contrast"
        if self.live_queries and not means.live_queries:
            return "asks about altered records, which saved outputs cannot answer. Give the model"
        if self.shadows and not means.shadows:
            return f"needs shadows. {SHADOWS_NEED}"
        if self.online and not means.online:
            return "needs shadows with each record and without it. Choose lira_offline"
        return None


class Means(NamedTuple):
    """What an attacker can have of one target."""

    task: Task
    features: bool = True
    live_queries: bool = True
    shadows: bool = True
    online: bool = True
    base: bool = True
    distributions: bool = True
    without_file: str | None = None  # the reason why the attacker does not get it
    without_gradients: str | None = NO_NETWORK  # the reason, with the remedy
    stored_rows: bool = False
