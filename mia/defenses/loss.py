"""A defense that trains a network with a loss of your own."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mia.data.records import Records
from mia.errors import InputError
from mia.models.language import TextClassifier
from mia.models.mlp import Mlp
from mia.models.vision.convnets import ConvNet
from mia.settings import name_of
from mia.training.base import Learner, Model, is_trained

if TYPE_CHECKING:
    from torch import Tensor


class LossDefense(ABC):
    """The target, and an informed attacker's shadows, keep their recipe but for the loss.

    Example:
        >>> from torch.nn.functional import cross_entropy
        >>> class Flooding(LossDefense):
        ...     def loss(self, logits, labels):
        ...         return (cross_entropy(logits, labels) - 0.5).abs()
    """

    @abstractmethod
    def loss(self, logits: "Tensor", labels: "Tensor") -> "Tensor":
        """One number for a batch, from (records, classes) logits and each record's class."""

    def private(self, learner: Learner, reference: Records) -> Learner:
        if (
            not isinstance(learner, Mlp | ConvNet | TextClassifier)
            or not learner.fit.__module__.startswith("mia.")
            or is_trained(learner)
        ):
            raise InputError(
                f"The defense {name_of(self)} changes a loss, and this {type(learner).__name__} is "
                "no classifier that mia trains by one. Choose mlp, text_classifier or a network on "
                "images, without weights, as target and shadow."
            )
        # A CUDA graph would repeat whatever the loss's Python code did in one step.
        plain = dataclasses.replace(learner.hardware, graphs=False)
        return _WithLoss(dataclasses.replace(learner, hardware=plain), self)


@dataclass(frozen=True)
class _WithLoss:
    """Never cached, as mia cannot know when the loss's code changes."""

    learner: Mlp | ConvNet | TextClassifier
    defense: LossDefense

    def fit(self, records: Records, seed: int) -> Model:
        return self.learner.fit(records, seed, loss=self._checked)

    def _checked(self, logits: "Tensor", labels: "Tensor") -> "Tensor":
        value = self.defense.loss(logits, labels)
        if getattr(value, "ndim", None) != 0 or not value.requires_grad:
            raise InputError(
                f"The loss of {name_of(self.defense)} must be one number for the batch, computed "
                "with torch from the logits. If it has one for each record, return their mean."
            )
        return value
