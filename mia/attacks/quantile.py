from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from mia.arrays import Floats
from mia.attacks.regression import RegressionAttack
from mia.data.records import Records
from mia.settings import settings
from mia.stats.calibration import upper_quantile
from mia.training.families import QuantileGrid
from mia.training.regression import FittedRegressor, SignalData


@settings
class Quantile(RegressionAttack):
    """The quantile regression attack (Bertran et al. 2023, arXiv:2307.03694).

        member at FPR alpha  if  s(x, y) >= q_alpha(x, y)

    q minimises the pinball loss on public records, at a grid of levels at once. Theorem 1 gives
    it an FPR of alpha only if no constant shift would lower that loss on fresh records. A fitted
    regressor is too tight there, so each level is shifted to fit the validation records.
    """

    n_levels: Annotated[int, Field(ge=2, le=200)] = 12  # 40 gives the paper's grid, 10^(-k/10)
    shift: bool = True  # False leaves the regressor's thresholds as they are, as the paper does

    name: ClassVar[str] = "quantile"

    @property
    def family(self) -> QuantileGrid:
        return QuantileGrid(self.n_levels)

    def predictor(self, fitted: FittedRegressor, data: SignalData) -> Callable[[Records], Floats]:
        if not self.shift:
            return fitted.predict
        residuals = data.validation_signal - np.sort(fitted.predict(data.validation)).T
        shifts = np.array(list(map(upper_quantile, residuals, self.family.fpr)))
        return lambda records: np.sort(fitted.predict(records)) + shifts
