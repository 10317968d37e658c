from typing import Any, ClassVar

from mia.data.records import Records
from mia.defenses.dp_sgd.learner import Network, PrivateLearner
from mia.defenses.dp_sgd.privacy import Privacy
from mia.errors import InputError
from mia.models.mlp import Mlp
from mia.models.vision.convnets import ConvNet as ConvNet
from mia.settings import settings
from mia.training.base import Learner, is_trained


@settings
class DpSgd(Privacy):
    """DP-SGD (Abadi et al. 2016), through Opacus, with the target's own optimiser and schedule."""

    name: ClassVar[str] = "dp_sgd"

    def private(self, learner: Learner, reference: Records) -> PrivateLearner:
        if not isinstance(learner, Network) or is_trained(learner):
            raise InputError(
                f"defense=dp_sgd needs a network to train, which this {type(learner).__name__} is "
                "not. Choose mlp or a network on images or text, without weights, as target and "
                "shadow."
            )
        ways: list[Any] = (
            [learner.fit, learner.fit_stack] if isinstance(learner, Mlp) else [learner.fit]
        )
        if not all(way.__module__.startswith("mia.") for way in ways):
            raise InputError(
                f"defense=dp_sgd has a training loop of its own, which would skip the `fit` of "
                f"{type(learner).__name__}. Choose a network that mia trains."
            )
        return PrivateLearner.of(learner, self, reference)
