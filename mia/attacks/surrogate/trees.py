"""Boosted trees that imitate the target."""

import numpy as np

from mia.arrays import Floats
from mia.models.boosting import Boosting, Rate
from mia.settings import Count, settings

_COLUMNS_PER_SPLIT = 32
_QUICK_CELLS = 1 << 19


@settings
class MeanTrees(Boosting):
    """Least squares on a matrix, for the surrogate."""

    iterations: Count = 500
    learning_rate: Rate = 0.12

    def predict(self, inputs: Floats, values: Floats, others: Floats, seed: int) -> Floats:
        """For `others`, after a fit to the values at `inputs`."""
        import catboost

        if np.ptp(values) == 0 or not np.ptp(inputs, axis=0).any():  # CatBoost refuses both
            return np.full(len(others), values.mean())
        share = min(_COLUMNS_PER_SPLIT / inputs.shape[1], 1)
        options = {"loss_function": "RMSE", "border_count": 64, "rsm": share}
        # A quick fit needs no progress, whose every step would wait for the other threads' Python.
        quick = {"callbacks": None} if inputs.size < _QUICK_CELLS else {}
        model = self._train(catboost.Pool(inputs, values), seed, options, **quick)
        return model.predict(others, thread_count=self.hardware.cores)
