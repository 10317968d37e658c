"""What an attack declares that it needs, and whether it can have that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mia.tasks.base import Task

SHADOWS_NEED = (
    "Shadows need labels, and a model that can be cloned and refitted or a `train` function. "
    "Give those, or choose attacks without shadows, such as surrogate"
)


@dataclass(frozen=True, kw_only=True)
class Needs:
    """One check reads this before any work, and so does an audit's choice of attacks.

    Args:
        outputs: "classes" for a classifier with one class a record, "probabilities" for any
            classifier, or "any".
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

    outputs: Literal["any", "probabilities", "classes"] = "any"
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
        if not {"classes": task.has_classes, "probabilities": task.has_probabilities}.get(
            self.outputs, True
        ):
            what = (
                "one class a record"
                if self.outputs == "classes"
                else "a classifier's probabilities"
            )
            return f"needs {what}, and the task is {task.name}. Choose another, such as surrogate"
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
