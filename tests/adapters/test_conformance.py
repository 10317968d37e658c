"""Every adapter reads what the library itself predicts. A new adapter adds its cases here."""

import copy
from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from scipy import special
from skl2onnx import to_onnx
from sklearn import (
    compose,
    ensemble,
    linear_model,
    multiclass,
    multioutput,
    neighbors,
    neural_network,
    svm,
    tree,
)
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from mia.adapters.base import adapter_kinds, adapter_of
from mia.adapters.hugging_face import TextClassifier
from mia.adapters.inputs import Inputs
from mia.adapters.model_files import load_model
from mia.adapters.onnx.model import OnnxModel
from mia.adapters.predictions import predictions_of
from mia.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 5)).astype("f4")
NOISY = X[:, :3] + RNG.normal(size=(200, 3))
LABELS = {
    "two classes": (NOISY[:, 0] > 0).astype(int),
    "classes": NOISY.argmax(axis=1),
    "one value": np.exp(NOISY[:, 0] / 2),
    "values": 100 * NOISY + 5,
    "labels": (NOISY > 0.3).astype(int),
}
TASKS = {"one value": "regression", "values": "regression", "labels": "multilabel"}
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
TREES = {"n_estimators": 5}


def own_prediction(model, y):
    """Probabilities of each class or label, or the predicted values."""
    if y.dtype.kind == "f":
        return model.predict(X)
    answer = model.predict_proba(X)
    return np.column_stack([each[:, 1] for each in answer]) if isinstance(answer, list) else answer


def fitted(estimator):
    return lambda y, folder: (model := estimator.fit(X, y), own_prediction(model, y))


def saved(estimator, suffix, save):
    def case(y, folder):
        model, expected = fitted(estimator)(y, folder)
        save(model, file := folder / f"model{suffix}")
        return load_model(file, run_code=False), expected

    return case


def skops_file(estimator):
    return saved(estimator, ".skops", skops.io.dump)


def onnx_file(estimator, **options):
    def save(model, file):
        file.write_bytes(to_onnx(model, X[:1], **options).SerializeToString())

    return saved(estimator, ".onnx", save)


def cbm_file(estimator):
    return saved(estimator, ".cbm", lambda model, file: model.save_model(str(file)))


def native_xgboost(**settings):
    def case(y, folder):
        booster = xgboost.train(settings, xgboost.DMatrix(X, y), 5)
        return booster, booster.predict(xgboost.DMatrix(X))

    return case


def native_lightgbm(**settings):
    def case(y, folder):
        booster = lightgbm.train(settings | {"verbose": -1}, lightgbm.Dataset(X, y), 5)
        return booster, booster.predict(X)

    return case


def module(width, link):
    def case(y, folder):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(5, 8), nn.Dropout(), nn.Linear(8, width))
        return network, link(copy.deepcopy(network).eval()(torch.tensor(X))).detach().numpy()

    return case


def through(wrap, estimator):
    def case(y, folder):
        model, expected = fitted(estimator)(y, folder)
        return wrap(model), expected

    return case


class OnlyPredicts:
    def __init__(self, model):
        self.predict = model.predict


CASES = {
    "two classes": {
        "logistic": fitted(linear_model.LogisticRegression()),
        "xgboost": fitted(xgboost.XGBClassifier(**TREES)),
        "native xgboost": native_xgboost(objective="binary:logistic"),
        "native lightgbm": native_lightgbm(objective="binary"),
        "cbm": cbm_file(catboost.CatBoostClassifier(5, **QUIET)),
        "torch": module(1, torch.sigmoid),
    },
    "classes": {
        "forest": fitted(ensemble.RandomForestClassifier(5)),
        "pipeline": fitted(
            make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(verbose=-1, **TREES))
        ),
        "catboost": fitted(catboost.CatBoostClassifier(5, **QUIET)),
        "native xgboost": native_xgboost(objective="multi:softprob", num_class=3),
        "method": through(lambda model: model.predict_proba, neighbors.KNeighborsClassifier()),
        "function": through(
            lambda model: lambda x: model.predict_proba(x), linear_model.LogisticRegression()
        ),
        "skops": skops_file(ensemble.HistGradientBoostingClassifier(max_iter=5)),
        "onnx": onnx_file(linear_model.LogisticRegression()),
        "torch": module(3, partial(torch.softmax, dim=1)),
    },
    "one value": {
        "pipeline": fitted(make_pipeline(StandardScaler(), svm.SVR())),
        "xgboost": fitted(xgboost.XGBRegressor(objective="count:poisson", **TREES)),
        "lightgbm": fitted(lightgbm.LGBMRegressor(objective="gamma", verbose=-1, **TREES)),
        "catboost": fitted(catboost.CatBoostRegressor(5, loss_function="Poisson", **QUIET)),
        "native xgboost": native_xgboost(objective="reg:gamma"),
        "native lightgbm": native_lightgbm(objective="poisson"),
        "cbm": cbm_file(catboost.CatBoostRegressor(5, loss_function="Poisson", **QUIET)),
        "function": through(lambda model: model.predict, tree.DecisionTreeRegressor()),
        "object": through(OnlyPredicts, linear_model.Ridge()),
        "skops trees": skops_file(ensemble.HistGradientBoostingRegressor(max_iter=5)),
        "skops boosting": skops_file(ensemble.GradientBoostingRegressor(loss="huber", **TREES)),
        "skops poisson": skops_file(linear_model.PoissonRegressor()),
        "skops transformed": skops_file(
            compose.TransformedTargetRegressor(svm.SVR(), func=np.log1p, inverse_func=np.expm1)
        ),
        "onnx": onnx_file(ensemble.RandomForestRegressor(5)),
        "torch": module(1, lambda outputs: outputs),
    },
    "values": {
        "forest": fitted(ensemble.ExtraTreesRegressor(5)),
        "xgboost": fitted(xgboost.XGBRegressor(**TREES)),
        "cbm": cbm_file(catboost.CatBoostRegressor(5, loss_function="MultiRMSE", **QUIET)),
        "skops": skops_file(multioutput.MultiOutputRegressor(neighbors.KNeighborsRegressor())),
        "onnx": onnx_file(linear_model.LinearRegression()),
        "torch": module(3, lambda outputs: outputs),
    },
    "labels": {
        "forest": fitted(ensemble.RandomForestClassifier(5)),
        "neighbours": fitted(neighbors.KNeighborsClassifier()),
        "mlp": fitted(neural_network.MLPClassifier([4], max_iter=5)),
        "one against rest": fitted(
            multiclass.OneVsRestClassifier(linear_model.LogisticRegression())
        ),
        "chain": fitted(multioutput.ClassifierChain(linear_model.LogisticRegression())),
        "each alone": fitted(
            multioutput.MultiOutputClassifier(lightgbm.LGBMClassifier(verbose=-1, **TREES))
        ),
        "xgboost": fitted(xgboost.XGBClassifier(**TREES)),
        "catboost": fitted(catboost.CatBoostClassifier(5, loss_function="MultiLogloss", **QUIET)),
        "native xgboost": native_xgboost(objective="binary:logistic"),
        "cbm": cbm_file(catboost.CatBoostClassifier(5, loss_function="MultiLogloss", **QUIET)),
        "method": through(lambda model: model.predict_proba, ensemble.RandomForestClassifier(5)),
        "function": through(
            lambda model: lambda x: model.predict_proba(x), ensemble.RandomForestClassifier(5)
        ),
        "skops": skops_file(ensemble.RandomForestClassifier(5)),
        "onnx": onnx_file(
            multiclass.OneVsRestClassifier(linear_model.LogisticRegression()),
            options={"zipmap": False},
        ),
        "torch": module(3, torch.sigmoid),
    },
}
EVERY_CASE = [(labels, name) for labels, cases in CASES.items() for name in cases]


@pytest.mark.parametrize(("labels", "name"), EVERY_CASE)
@pytest.mark.slow
def test_mia_sees_what_the_library_predicts(labels, name, tmp_path):
    y = LABELS[labels]
    model, expected = CASES[labels][name](y, tmp_path)
    inputs = Inputs(pd.DataFrame(X)) if isinstance(model, OnnxModel) else Inputs.of(X)
    found = predictions_of(model, inputs, labels=y)

    assert found.task.name == TASKS.get(labels, "classification")
    seen, expected = found.outputs, np.reshape(expected, (len(X), -1))
    if found.task.has_probabilities:
        seen = special.softmax(seen, axis=1) if found.task.has_classes else special.expit(seen)
    # A probability of 0 is read as a tenth of the smallest other one.
    allowed = 0.04 if (expected == 0).any() else 1e-4
    np.testing.assert_allclose(seen[:, -expected.shape[1] :], expected, rtol=1e-4, atol=allowed)

    if train := adapter_of(model).trainer():
        refit = predictions_of(train(X[:100], y[:100], 0), inputs, task=found.task)
        assert refit.outputs.shape == found.outputs.shape
        assert not np.allclose(refit.outputs, found.outputs)


def test_every_adapter_has_a_case(tmp_path):
    models = (case(LABELS["classes"], tmp_path)[0] for case in CASES["classes"].values())
    kinds = {
        type(adapter_of(model))
        for model in [*models, xgboost.XGBClassifier(), lightgbm.LGBMClassifier()]
    }
    kinds.add(TextClassifier)  # it takes no table, and has its cases in tests/language
    assert kinds >= {kind for kind in adapter_kinds() if kind.__module__.startswith("mia.")}


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: KMeans(2).fit(X), "clusterer.*audit_scores"),
        (lambda: ensemble.IsolationForest(n_estimators=2).fit(X), "outlier detector"),
        (
            lambda: xgboost.XGBRanker(**TREES).fit(X, LABELS["classes"], group=[200]).get_booster(),
            "rank",
        ),
        (
            lambda: ensemble.RandomForestClassifier(2).fit(X, NOISY.argsort()),
            "each output on its own",
        ),
    ],
)
def test_other_kinds_of_model_are_told_what_to_do(model, cause):
    with pytest.raises(InputError, match=cause):
        predictions_of(model(), Inputs.of(X), labels=LABELS["classes"])
