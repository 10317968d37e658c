"""Two further ways to fit an estimator. Each gives a plain one, which loads without mia."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from mia.adapters.scikit_learn.parts import steps_of
from mia.data.records import Records

_SYNTHETIC = 2  # records for each member
_DP_BATCHES, _DP_EPOCHS = 12, 15


def distilled(student: Any, teacher: Any, X: Any, y: Any, seed: int = 0) -> Any:
    """Fit the teacher, then the student on its answers to crosses between two rows of a table.

    Example:
        >>> from sklearn import datasets, tree
        >>> X, y = datasets.load_iris(return_X_y=True)
        >>> trees = tree.DecisionTreeClassifier(max_depth=3), tree.DecisionTreeClassifier()
        >>> distilled(*trees, X, y).score(X, y) > 0.8
        True
    """
    rng, table = np.random.default_rng(seed), pd.DataFrame(X)
    first, second = rng.integers(len(table), size=(2, _SYNTHETIC * len(table)))
    crosses = pd.DataFrame(
        {
            name: column.array[np.where(rng.random(len(first)) < 0.5, first, second)]
            for name, column in table.items()
        }
    )
    inputs = crosses if isinstance(X, pd.DataFrame) else crosses.to_numpy()
    teacher.fit(X, y)
    if np.ndim(y) > 1 or not hasattr(teacher, "predict_proba"):
        return student.fit(inputs, teacher.predict(inputs))
    shares = teacher.predict_proba(inputs).cumsum(axis=1)
    drawn = (shares[:, :-1] < rng.random((len(shares), 1))).sum(axis=1)
    drawn[: shares.shape[1]] = np.arange(shares.shape[1])  # so that it has every class
    return student.fit(inputs, np.asarray(teacher.classes_)[drawn])


def with_dp_sgd(model: Any, X: Any, y: Any, epsilon: float, seed: int = 0) -> Any:
    """Fit an MLPClassifier, or a pipeline that ends in one, with clipped and noisy gradients.

    That is no proof of differential privacy: the pipeline's other steps are fitted without noise,
    and the noise follows from the seed.
    """
    from mia.defenses.dp_sgd.mlp import train_private_mlp
    from mia.defenses.dp_sgd.privacy import Privacy
    from mia.models.mlp import Mlp

    epochs = steps_of(model)[-1].max_iter
    steps_of(model)[-1].max_iter = 1
    with warnings.catch_warnings(action="ignore"):
        *steps, network = steps_of(model.fit(X, y))  # for all its attributes but the weights
    network.max_iter = epochs
    for step in steps:
        X = step.transform(X)
    features = np.asarray(X.toarray() if hasattr(X, "toarray") else X, np.float32)
    records = Records.from_labels(features, np.searchsorted(network.classes_, np.ravel(y)))
    recipe = Mlp(
        hidden=tuple(map(len, network.intercepts_[:-1])),
        activation=network.activation,
        epochs=_DP_EPOCHS,
        batch_size=max(len(records) // _DP_BATCHES, 1),
        learning_rate=10 * network.learning_rate_init,
    )
    unscaled = records.with_features(np.zeros_like(features))  # from which it learns no scaling
    weights = train_private_mlp(recipe, Privacy(epsilon=epsilon), records, unscaled, seed).weights
    for kind, arrays in ("weight", network.coefs_), ("bias", network.intercepts_):
        for layer, array in enumerate(arrays):
            own = weights[f"{layer}.{kind}"].numpy()
            array[...] = np.diff(own) if own.shape[1] != array.shape[-1] else own  # two classes
    return model
