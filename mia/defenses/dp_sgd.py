from typing import ClassVar

from mia.data.records import Records
from mia.errors import InputError
from mia.models.base import Learner, is_trained
from mia.models.convnets import ConvNet
from mia.models.mlp import Mlp
from mia.models.private import Privacy, PrivateLearner
from mia.settings import settings


@settings
class DpSgd(Privacy):
    """DP-SGD (Abadi et al. 2016), through Opacus, with the target's own optimiser and schedule."""

    name: ClassVar[str] = "dp_sgd"

    def private(self, learner: Learner, reference: Records) -> PrivateLearner:
        if not isinstance(learner, Mlp | ConvNet) or is_trained(learner):
            raise InputError(
                f"defense=dp_sgd needs a network to train, which this {type(learner).__name__} is "
                "not. Choose mlp or an image network, without weights, as target and shadow."
            )
        return PrivateLearner.of(learner, self, reference)
