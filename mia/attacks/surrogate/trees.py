"""Boosted trees that imitate the target."""

import numpy as np

from mia.arrays import Floats
from mia.models.boosting import Boosting, Rate
from mia.runtime.hardware import Hardware
from mia.settings import NonNegative, settings

_COLUMNS_PER_SPLIT = 32
_ROWS_PER_LEAF, _DEPTHS = 160, (4, 6)
_ROWS_PER_TREE, _TREES = 55, (150, 400)
_QUICK_CELLS = 1 << 19


@settings
class MeanTrees(Boosting):
    """Least squares on a matrix, for the surrogate."""

    learning_rate: Rate = 0.3
    random_strength: NonNegative = 0

    @classmethod
    def sized(cls, n_rows: int, hardware: Hardware) -> "MeanTrees":
        """A tree's time goes with its leaves, and few rows can fill only few."""
        depth = np.clip(round(np.log2(n_rows / _ROWS_PER_LEAF)), *_DEPTHS)
        iterations = np.clip(n_rows // _ROWS_PER_TREE, *_TREES)
        return cls(depth=int(depth), iterations=int(iterations), hardware=hardware)

    def predict(self, inputs: Floats, values: Floats, others: Floats, seed: int) -> Floats:
        """For `others`, after a fit to the values at `inputs`."""
        import catboost

        if np.ptp(values) == 0 or not np.ptp(inputs, axis=0).any():  # CatBoost refuses both
            return np.full(len(others), values.mean())
        share = min(_COLUMNS_PER_SPLIT / inputs.shape[1], 1)
        # The answers have no noise to guard against, and fine borders find the target's own splits.
        options = {
            "loss_function": "RMSE",
            "bootstrap_type": "No",
            "border_count": 254,
            "rsm": share,
        }
        # A quick fit needs no progress, whose every step would wait for the other threads' Python.
        quick = {"callbacks": None} if inputs.size < _QUICK_CELLS else {}
        model = self._train(catboost.Pool(inputs, values), seed, options, **quick)
        return model.predict(others, thread_count=self.hardware.cores)
