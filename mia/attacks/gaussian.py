from typing import ClassVar

from mia.attacks.regression import RegressionAttack
from mia.settings import settings
from mia.training.families import Normal


@settings
class Gaussian(RegressionAttack):
    """The quantile attack's parametric form, for little data (Bertran et al. 2023, Sec. 4).

        q_alpha(x, y) = mu(x, y) + sigma(x, y) Phi^-1(1 - alpha)

    mu and log sigma maximise the likelihood of the public records' signals.
    """

    name: ClassVar[str] = "gaussian"

    @property
    def family(self) -> Normal:
        return Normal()
