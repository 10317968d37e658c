"""CatBoost as the regressor of the quantile and Gaussian attacks."""

import math
from typing import Any, ClassVar

import numpy as np

from mia.models.boosting import BoostedTrees, Boosting, Depth, Rate, pool_of
from mia.settings import Count, settings
from mia.training.families import Normal
from mia.training.regression import SignalData

_MAX_ONE_HOT = 255
_SIZES_TRIED = 40


@settings
class CatBoostRegressor(Boosting):
    iterations: Count = 1000  # at most
    depth: Depth = 4
    learning_rate: Rate = 0.05
    patience: Count = 30  # trees without a better validation loss

    version: ClassVar[int] = 1

    def regress(self, data: SignalData, seed: int) -> "BoostedTrees":
        if isinstance(data.family, Normal):
            loss = "RMSEWithUncertainty"
        else:
            loss = "MultiQuantile:alpha=" + ",".join(f"{1 - fpr:.8f}" for fpr in data.family.fpr)
        signal = data.train_signal.astype(np.float32)
        if np.ptp(signal) == 0:  # CatBoost would start from a log spread of minus infinity
            signal[0] += 1e-3 * (1 + abs(signal[0]))
        validation = pool_of(data.validation, data.validation_signal, data.use_label)
        model = self._train(
            pool_of(data.train, signal, data.use_label),
            seed,
            # The default sampling goes by gradient, and fails where the signal is constant.
            {"loss_function": loss, "one_hot_max_size": _MAX_ONE_HOT, "bootstrap_type": "Bayesian"},
            eval_set=validation,
            early_stopping_rounds=self.patience,
            use_best_model=False,
        )
        # Training stops by its own loss; the trees to keep are chosen by the pinball loss.
        period = math.ceil(model.tree_count_ / _SIZES_TRIED)
        stages = model.staged_predict(validation, "RawFormulaVal", eval_period=period)
        best = np.argmin([data.validation_loss(outputs) for outputs in stages])
        model.shrink(min(int(best + 1) * period, model.tree_count_))
        history = model.get_evals_result()
        [train_loss], [validation_loss] = history["learn"].values(), history["validation"].values()
        curves = {"train_loss": train_loss, "validation_loss": validation_loss}
        return BoostedTrees(model, self.hardware.cores, curves, use_label=data.use_label)

    def suggest(self, trial: Any) -> dict[str, Any]:
        return self._suggest_size(trial) | {
            "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1, log=True),
            "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 1e-4, 1e4, log=True),
        }
