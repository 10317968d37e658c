"""skops files: scikit-learn's own models load as they are, and altered ones do not."""

import io
import json
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import ensemble, linear_model, model_selection, neighbors, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score, make_scorer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from mia.adapters.model_files import load_model
from mia.errors import InputError

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)

_RANDOM = np.random.default_rng(0)
X = np.column_stack([_RANDOM.normal(size=(90, 2)), _RANDOM.integers(0, 3, 90)])
Y = (X[:, 2].astype(int) + (X[:, 0] > 1)) % 3


def tree():
    return DecisionTreeClassifier(max_depth=3, random_state=0)


def linear():
    return linear_model.LogisticRegression()


MODELS = {
    "tree": tree,
    "forest": lambda: ensemble.RandomForestClassifier(2, max_leaf_nodes=6, ccp_alpha=0.01),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=2),
    "boosted_regressor": lambda: ensemble.GradientBoostingRegressor(n_estimators=2),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=1, categorical_features=[2], min_samples_leaf=5
    ),
    "bagging": lambda: ensemble.BaggingClassifier(tree(), 2, max_features=2),
    "voting": lambda: ensemble.VotingClassifier([("a", tree()), ("b", linear())], voting="soft"),
    "stacking": lambda: ensemble.StackingClassifier([("a", tree())], cv=2),
    "grid": lambda: model_selection.GridSearchCV(
        tree(),
        {"max_depth": [1, 2]},
        scoring=["accuracy", "neg_log_loss"],
        refit="accuracy",
        cv=model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=1),
    ),
    "random_search": lambda: model_selection.RandomizedSearchCV(
        svm.SVC(),
        {"C": [1, 2]},
        n_iter=1,
        scoring=make_scorer(f1_score, average="macro"),
        cv=model_selection.KFold(2),
    ),
    "calibrated": lambda: CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    "frozen": lambda: CalibratedClassifierCV(
        FrozenEstimator(tree().fit(X, Y)), method="isotonic", cv=2
    ),
    "kd": lambda: neighbors.KNeighborsClassifier(algorithm="kd_tree", leaf_size=10),
    "ball": lambda: neighbors.KNeighborsClassifier(
        algorithm="ball_tree", metric="seuclidean", metric_params={"V": np.ones(3)}
    ),
    "mahalanobis": lambda: neighbors.KNeighborsClassifier(
        algorithm="ball_tree", metric="mahalanobis", metric_params={"VI": np.eye(3)}
    ),
    "minkowski": lambda: neighbors.KNeighborsRegressor(p=3),
    "brute": lambda: neighbors.KNeighborsClassifier(algorithm="brute", metric="manhattan"),
    "svc": lambda: svm.SVC(probability=True),
    "svr": svm.SVR,
    "sparse_svc": lambda: make_pipeline(OneHotEncoder(), svm.SVC()),
    "mlp": lambda: make_pipeline(SelectKBest(k=2), MLPClassifier(4, max_iter=2)),
}


@pytest.fixture
def load(tmp_path):
    def load(model, run_code=False, edit=None):
        """`edit` changes the nodes of the file's schema."""
        file = tmp_path / "model.skops"
        with (
            zipfile.ZipFile(io.BytesIO(skops.io.dumps(model))) as saved,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name in saved.namelist():
                content = saved.read(name)
                if edit and name == "schema.json":
                    content = json.dumps(json.loads(content, object_hook=lambda n: edit(n) or n))
                archive.writestr(name, content)
        return load_model(file, run_code)

    return load


@pytest.mark.parametrize("name", MODELS)
def test_ordinary_models_load_and_predict_as_before(load, name):
    model = MODELS[name]().fit(X, Y)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    np.testing.assert_array_equal(getattr(load(model), method)(X), getattr(model, method)(X))


def test_a_pipeline_on_a_table_loads_without_its_cache(load, tmp_path):
    table = pd.DataFrame({"size": X[:, 0], "city": np.array(["a", "b", "c"])[Y]})
    columns = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include=np.number)),
        (OneHotEncoder(), make_column_selector(dtype_exclude=[np.number, bool])),
    )
    model = make_pipeline(columns, linear()).fit(table, Y).set_params(memory=str(tmp_path))
    loaded = load(model)
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    assert loaded.memory is None


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"__module__": "sklearn._loss.link", "__class__": "dataclass"}, "link.dataclass"),
        ({"__module__": "sklearn.calibration", "__class__": "partial"}, "calibration.partial"),
        (
            {
                "__loader__": "ConstructorFromReduceNode",
                "content": {
                    "__loader__": "ListNode",
                    "__module__": "builtins",
                    "__class__": "list",
                    "content": [],
                },
            },
            "f_classif",
        ),
    ],
)
def test_names_are_trusted_exactly_and_are_not_called(load, change, name):
    def edit(node):
        return node | change if node.get("__class__") == "f_classif" else None

    with pytest.raises(InputError, match=f"{name}, which can run code.*--run-code-in-model"):
        load(SelectKBest(), edit=edit)


def altered(model, **attributes):
    vars(model).update(attributes)
    return model


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: FunctionTransformer(json.dumps), "json.dumps"),
        (lambda: FunctionTransformer(partial(np.add, 1)), "functools.partial"),
        (lambda: FunctionTransformer(partial(check_array, X)), "functools.partial"),
        (lambda: FunctionTransformer(np.exp, kw_args={"out": X}), "writes into an array"),
        (lambda: altered(MODELS["stacking"](), stack_method_=["fit"]), "method name 'fit'"),
        (lambda: altered(make_scorer(f1_score), _response_method="fit"), "method name 'fit'"),
        (lambda: altered(tree(), _validate_X_predict=np.exp), "replacement for the method"),
        (lambda: altered(svm.SVC(), predict_proba=np.exp), "replacement for the method"),
        (lambda: svm.SVC(kernel=np.add), "function as the kernel"),
        (lambda: CountVectorizer(input="filename"), "opens the files"),
        (lambda: model_selection.GridSearchCV(tree(), {"a__memory": ["b"]}), "search over"),
        (lambda: make_pipeline(tree().fit(X, Y).tree_), "tree outside its estimator"),
    ],
)
def test_what_a_trusted_type_would_call_needs_the_flag(load, make, cause):
    with pytest.raises(InputError, match=f"{cause}.*--run-code-in-model"):
        load(make())
    assert type(load(make(), run_code=True)) is type(make())


def put(array, index, value):
    array[index] = value


def restate(holder, key, value):
    state = holder.__getstate__()
    changed = state.copy() if isinstance(state, dict) else list(state)
    changed[key] = value
    holder.__setstate__(type(state)(changed))


def nodes(model):
    return model._predictors[0][0].nodes


def by_category(model):
    return nodes(model)["is_categorical"].argmax()


def arrays(model):
    return model._tree.get_arrays()


FAULTS = [
    ("tree", lambda m: put(m.tree_.children_left, 0, 99), "child index"),
    ("tree", lambda m: put(m.tree_.children_right, 0, -1), "child index"),
    ("tree", lambda m: put(m.tree_.children_right, 0, 0), "cycle"),
    ("tree", lambda m: put(m.tree_.children_right, 0, 1), "two parents"),
    ("tree", lambda m: put(m.tree_.feature, 0, 3), "feature index"),
    ("tree", lambda m: restate(m.tree_, "max_depth", 1), "depth"),
    ("tree", lambda m: altered(m, n_features_in_=1), "number of features"),
    ("tree", lambda m: vars(m).pop("n_features_in_"), "n_features_in_"),
    ("tree", lambda m: altered(m, n_classes_=5), "number of classes"),
    ("grid", lambda m: put(m.best_estimator_.tree_.feature, 0, -5), "feature index"),
    ("frozen", lambda m: put(m.estimator.estimator.tree_.feature, 0, 7), "feature index"),
    ("boosting", lambda m: put(m.estimators_[1, 2].tree_.children_left, 0, 99), "child index"),
    ("boosting", lambda m: altered(m.estimators_[1, 0], tree_=None), "tree is missing"),
    ("boosting", lambda m: altered(m, init_=linear().fit(X, Y > 0)), "first guess"),
    ("histogram", lambda m: put(nodes(m)["left"], 0, 999), "child index"),
    ("histogram", lambda m: put(nodes(m)["right"], 0, 0), "cycle"),
    ("histogram", lambda m: put(nodes(m)["feature_idx"], 0, 3), "feature index"),
    ("histogram", lambda m: put(nodes(m)["bitset_idx"], by_category(m), 99), "bitset index"),
    ("histogram", lambda m: put(nodes(m)["feature_idx"], by_category(m), 2), "by category"),
    ("histogram", lambda m: put(m._preprocessor.transformers_[1][2], 0, False), "encoder"),
    ("histogram", lambda m: altered(m, _in_fit=True), "did not finish"),
    ("kd", lambda m: put(arrays(m)[1], 0, 90), "record index"),
    ("kd", lambda m: put(arrays(m)[2]["idx_end"], -1, 91), "records are out of range"),
    ("kd", lambda m: put(arrays(m)[2]["is_leaf"], -1, 0), "child index"),
    ("kd", lambda m: restate(m._tree, 3, np.zeros((2, 1, 3))), "bounds"),
    ("kd", lambda m: restate(m._tree, 11, None), "metric is missing"),
    ("ball", lambda m: restate(m._tree.__getstate__()[11], 1, np.ones(1)), "metric's vector"),
    ("brute", lambda m: put(m._y, 0, 3), "class index"),
    ("brute", lambda m: altered(m, _y=m._y[:5]), "labels"),
    ("svc", lambda m: put(m._n_support, 0, 1), "do not add up"),
    ("svc", lambda m: altered(m, _dual_coef_=m._dual_coef_[:1]), "coefficients"),
    ("svc", lambda m: altered(m, _intercept_=np.zeros(1)), "intercepts"),
    ("svc", lambda m: altered(m, _probB=np.zeros(1)), "calibration"),
    ("svc", lambda m: altered(m, support_vectors_=X[:3]), "support vectors"),
    ("svc", lambda m: altered(m, kernel="precomputed", shape_fit_=(3, 3)), "support index"),
    ("sparse_svc", lambda m: put(m[-1].support_vectors_.indices, 0, 999), "indices"),
    ("sparse_svc", lambda m: put(m[-1].support_vectors_.indptr, 1, 999), "out of order"),
    (
        "sparse_svc",
        lambda m: altered(m[-1], _dual_coef_=m[-1]._dual_coef_.sign().maximum(0)),
        "coefficients",
    ),
]


@pytest.mark.parametrize(("name", "alter", "cause"), FAULTS)
def test_altered_indices_are_refused_with_their_cause(load, name, alter, cause):
    model = MODELS[name]().fit(X, Y)
    alter(model)
    with pytest.raises(InputError, match=f"damaged or was altered.*{cause}"):
        load(model)


@pytest.mark.parametrize("count", [0, 2, -1])
def test_a_wrong_node_count_is_refused_even_with_the_flag(load, count):
    def edit(node):
        if "node_count" in node:
            node["node_count"] = node["node_count"] | {"content": str(count), "__id__": 1}

    with pytest.raises(InputError, match="node count"):
        load(tree().fit(X, Y), run_code=True, edit=edit)


def test_a_file_that_unpacks_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("mia.adapters.scikit_learn.MAX_BYTES", 10**5)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        load(np.zeros(10**5))
