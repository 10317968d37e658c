"""What the quantile and Gaussian attacks share."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pandas as pd

from mia.arrays import Floats
from mia.attacks.attacker import Attacker
from mia.attacks.base import Assessment, ThresholdedScores
from mia.attacks.needs import Needs
from mia.attacks.queries import QueryingAttack
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.data.records import Records
from mia.errors import InputError
from mia.settings import Fraction, Natural, settings
from mia.tasks.base import SignalName
from mia.training.base import Checkable, Tunable
from mia.training.families import Family
from mia.training.regression import FittedRegressor, OnFeatures, Regressor, SignalData


@settings
class RegressionAttack(QueryingAttack, ABC):
    """Learn from public records how a non-member's signal is distributed, given the record.

    The score is the signal's place in that distribution, as a normal quantile.
    """

    regressor: Regressor | OnFeatures = CatBoostRegressor()
    use_label: bool = True  # q(x, y); False gives the paper's q(x)
    search_trials: Natural = 0
    validation: Fraction = 0.2  # of the public records, for early stopping and search
    signal: SignalName = "hinge"

    def __post_init__(self) -> None:
        searched = self.regressor.head if isinstance(self.regressor, OnFeatures) else self.regressor
        if self.search_trials and not isinstance(searched, Tunable):
            raise InputError("This regressor has no `suggest` method. Set attack.search_trials=0.")

    @property
    def needs(self) -> Needs:
        return Needs(features=True, searches=self.search_trials > 0)

    def check(self, records: Records) -> None:
        super().check(records)
        if isinstance(self.regressor, Checkable):
            self.regressor.check(records)

    @property
    @abstractmethod
    def family(self) -> Family: ...

    def predictor(self, fitted: FittedRegressor, data: SignalData) -> Callable[[Records], Floats]:
        """The function that gives the family's outputs for some records."""
        return fitted.predict

    def score(self, attacker: Attacker) -> ThresholdedScores:
        public, views = attacker.public, self.views(attacker.public)
        signal = attacker.signal(public, self.signal, views)
        n_validation = min(max(round(self.validation * len(public)), 1), len(public) - 2)
        train, validation = slice(n_validation, None), slice(n_validation)
        data = SignalData(
            self._inputs(public.take(train)),
            signal[train],
            self._inputs(public.take(validation)),
            signal[validation],
            self.family,
            self.use_label and public.task.has_classes,
        )
        predict = self.predictor(attacker.regress(self.regressor, data, self.search_trials), data)

        def assess(records: Records) -> Assessment:
            signal, outputs = (
                attacker.signal(records, self.signal, views),
                predict(self._inputs(records)),
            )
            thresholds = self.family.thresholds(outputs, attacker.fpr)
            return Assessment(self.family.z_scores(outputs, signal), signal, thresholds)

        return ThresholdedScores.of(attacker, assess)

    def _inputs(self, records: Records) -> Records:
        """Regressors take a class as the label. Other tasks' labels become columns of a table."""
        if records.task.has_classes:
            return records
        features = records.features
        if self.use_label and records.modality.has_columns:
            labels = pd.DataFrame(records.task.targets(records.labels, len(records.classes)))
            features = pd.concat([pd.DataFrame(features), labels], axis=1, ignore_index=True)
        return Records(features, np.zeros(len(records), np.int64), records.ids, ("any",))
