"""The regression behind the quantile and Gaussian attacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from mia.arrays import Floats
from mia.data.records import Records, digest
from mia.stats.pinball import pinball_loss
from mia.training.families import Family

# Fixed, so that a fitted regressor serves whichever levels a run reports.
_VALIDATION_FPR = np.array([0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001])


@dataclass(frozen=True)
class SignalData:
    """Predict the distribution of the target's signal on non-members."""

    train: Records
    train_signal: Floats
    validation: Records
    validation_signal: Floats
    family: Family
    use_label: bool

    @property
    def fingerprint(self) -> str:
        return digest(
            self.train.fingerprint,
            self.train_signal,
            self.validation.fingerprint,
            self.validation_signal,
            self.family,
            self.use_label,
        )

    def validation_loss(self, outputs: Floats) -> float:
        """The mean pinball loss that early stopping and search minimise."""
        thresholds = self.family.thresholds(outputs, _VALIDATION_FPR)
        return float(pinball_loss(thresholds, self.validation_signal, _VALIDATION_FPR).mean())


class FittedRegressor(Protocol):
    def predict(self, records: Records) -> Floats:
        """The outputs that the data's family describes, one row per record."""


@runtime_checkable
class Regressor(Protocol):
    def regress(self, data: SignalData, seed: int) -> FittedRegressor: ...


Prune = Callable[[float], bool]  # takes each epoch's validation loss, and says whether to stop


@runtime_checkable
class Prunable(Protocol):
    def trial(self, data: SignalData, seed: int, prune: Prune) -> FittedRegressor:
        """`regress` for a search, which may stop it early."""


@runtime_checkable
class OnFeatures(Protocol):
    """A regressor for tables, `head`, on what `backbone.pretrained()` predicts for each record."""

    @property
    def backbone(self) -> Any: ...

    @property
    def head(self) -> Regressor: ...


def has_stalled(validation_losses: Sequence[float], patience: int) -> bool:
    return len(validation_losses) - 1 - int(np.nanargmin(validation_losses)) >= patience
