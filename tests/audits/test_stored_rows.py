"""Models whose file holds training rows, however little their answers reveal."""

import numpy as np
import pytest
from helpers import halves, kinds, loans, names
from sklearn import calibration, ensemble, gaussian_process, neighbors, svm
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA, KernelPCA
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mia
from mia.errors import InputError

X, y = make_classification(400, 8, flip_y=0.2, random_state=0)
SMOOTH = neighbors.KNeighborsClassifier(80)


def flagged(model, features=X, labels=y):
    model.fit(features[:200], labels[:200])
    scores = mia.audit(model, **halves(features, labels), attacks=["stored"]).scores
    return np.flatnonzero(scores["score"] > 13).tolist()


@pytest.mark.parametrize(
    "model",
    [
        SMOOTH,
        make_pipeline(StandardScaler(), PCA(4), SMOOTH),
        GridSearchCV(SMOOTH, {"n_neighbors": [50]}, cv=2),
        ensemble.VotingClassifier([("a", LogisticRegression()), ("b", SMOOTH)], voting="soft"),
        calibration.CalibratedClassifierCV(SMOOTH, cv=2),
        ensemble.BaggingClassifier(SMOOTH, 2, bootstrap=False, max_features=4),
        gaussian_process.GaussianProcessClassifier(optimizer=None),
        make_pipeline(KernelPCA(3), LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_all_members_are_found_and_no_others(model):
    assert flagged(model) == list(range(200))


def test_the_rows_that_are_found_are_the_ones_that_the_library_names():
    machine, sampled = svm.SVC(), make_pipeline(Nystroem(n_components=30), LogisticRegression())
    assert flagged(machine) == sorted(machine.support_)
    assert flagged(sampled) == sorted(sampled[0].component_indices_)


def test_an_imputer_in_a_pipeline_holds_rows_with_their_gaps():
    table = loans(400)
    columns = make_column_transformer(
        (KNNImputer(), ["age", "income"]), (OneHotEncoder(), ["city"])
    )
    model = make_pipeline(columns, StandardScaler(), LogisticRegression())
    assert set(flagged(model, table.drop(columns="default"), table["default"])) >= set(range(200))


@pytest.mark.slow
def test_such_a_model_passes_only_as_an_api():
    model = SMOOTH.fit(X[:200], y[:200])
    options = halves(X, y) | {"fpr": 0.05, "max_tpr": 0.4, "n_shadows": 4}
    handed_out, served = (mia.audit(model, **options, release=r) for r in ("weights", "api"))
    assert handed_out.summary["gate"]["outcome"] == "exceeded"
    assert "stored_rows" in kinds(handed_out)
    assert handed_out.summary["by_queries"] == served.summary["headline"]
    assert served.summary["gate"]["outcome"] == "passed"
    assert "stored" not in names(served)
    assert "predict" not in vars(model)


def test_a_model_without_rows_says_so():
    with pytest.raises(InputError, match="keeps traces of its training rows"):
        flagged(LogisticRegression())
