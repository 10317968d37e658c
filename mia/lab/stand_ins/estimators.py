"""Ladders of scikit-learn's models for tables, each from the least capacity to the most."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia.adapters.inputs import Inputs
from mia.adapters.predictions import predictions_of
from mia.arrays import Floats
from mia.data.modalities.encoding import Encoder
from mia.data.records import Records
from mia.tasks.base import Task

_BOOSTING = ("max_iter", "max_leaf_nodes", "learning_rate", "min_samples_leaf")
LADDERS: dict[str, list[dict[str, Any]]] = {
    "linear": [{}],
    "forest": [{"min_samples_leaf": size} for size in (200, 80, 30, 12, 5, 2, 1)],
    "tree": [{"max_depth": depth} for depth in (2, 3, 5, 8, 12, None)],
    "neighbours": [{"n_neighbors": count} for count in (100, 30, 10, 5, 3, 1)],
    "boosting": [
        dict(zip(_BOOSTING, rung, strict=True))
        for rung in [
            (30, 2, 0.1, 20),
            (60, 4, 0.1, 20),
            (60, 10, 0.1, 20),
            (50, 31, 0.1, 20),
            (100, 31, 0.1, 20),
            (100, 31, 0.25, 8),
            (150, 48, 0.3, 3),
        ]
    ],
    "mlp": [
        {"hidden_layer_sizes": hidden, "max_iter": epochs, "learning_rate_init": rate}
        for hidden, epochs, rate in [
            ((32,), 15, 0.001),
            ((100,), 15, 0.003),
            ((100,), 40, 0.003),
            ((100,), 60, 0.01),
            ((256, 128), 50, 0.003),
        ]
    ],
}
VOTING = ("forest", "tree", "neighbours")
_FAR_BELOW = 5  # the logit of a class that training never saw


@dataclass(frozen=True)
class Rung:
    family: str
    step: int
    cores: int

    def __str__(self) -> str:
        options = LADDERS[self.family][self.step]
        return ", ".join([self.family, *(f"{name}={value}" for name, value in options.items())])

    def fit(self, records: Records, seed: int) -> "Fitted":
        encoder, task, labels = Encoder.fit(records.features), records.task, records.labels
        model = self._estimator(task, len(records), labels.shape[1:] > (1,), seed)
        labels = labels if task.has_probabilities else task.standardised(labels)
        with warnings.catch_warnings(action="ignore"):  # few epochs are meant
            model.fit(encoder.transform(records.features), labels.squeeze())
        return Fitted(encoder, model)

    def _estimator(self, task: Task, size: int, has_several_outputs: bool, seed: int) -> Any:
        from sklearn import ensemble, linear_model, neighbors, neural_network, tree
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.multioutput import MultiOutputRegressor

        regressor, classifier = {
            "linear": (linear_model.Ridge, linear_model.LogisticRegression),
            "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
            "tree": (tree.DecisionTreeRegressor, tree.DecisionTreeClassifier),
            "neighbours": (neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier),
            "boosting": (
                ensemble.HistGradientBoostingRegressor,
                ensemble.HistGradientBoostingClassifier,
            ),
            "mlp": (neural_network.MLPRegressor, neural_network.MLPClassifier),
        }[self.family]
        model = (classifier if task.has_probabilities else regressor)()
        usual = {"random_state": seed % 2**32, "n_estimators": 60, "early_stopping": False}
        options = {name: value for name, value in usual.items() if name in model.get_params()}
        options |= LADDERS[self.family][self.step]
        if self.family == "forest":
            options["n_jobs"] = self.cores
        if self.family == "neighbours":
            options["n_neighbors"] = min(options["n_neighbors"], size)
        model.set_params(**options)
        if has_several_outputs and self.family in ("linear", "boosting"):
            return (OneVsRestClassifier if task.has_probabilities else MultiOutputRegressor)(model)
        return model


@dataclass(frozen=True)
class Fitted:
    encoder: Encoder
    model: Any

    def outputs(self, records: Records) -> Floats:
        task, inputs = records.task, Inputs(self.encoder.transform(records.features))
        found = predictions_of(self.model, inputs, task=task, may_vary=False).outputs
        if not task.has_classes:
            return found if task.has_probabilities else task.restored(found)
        outputs = np.full((len(records), len(records.classes)), found.min() - _FAR_BELOW)
        outputs[:, self.model.classes_] = found[:, -len(self.model.classes_) :]
        return outputs
