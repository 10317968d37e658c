"""What the counts in a tree's leaves, and an encoder's categories, give away."""

import copy

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from helpers import halves, names
from scipy import special
from sklearn import ensemble, tree
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import mia
from mia.adapters.base import adapter_of
from mia.attacks.combined import Combined

X, Y = make_classification(600, 8, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def auc_of(model, features=X, labels=Y, fitted_on=slice(300)):
    model.fit(features[fitted_on], labels[fitted_on])
    return mia.audit(model, **halves(features, labels), attacks="stored").summary["attacks"][0][
        "auc"
    ]


@pytest.mark.parametrize("labels", [Y, Y == 0])
@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(),
        ensemble.ExtraTreesClassifier(5),
        ensemble.GradientBoostingClassifier(n_estimators=5),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
        ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
        xgboost.XGBRegressor(n_estimators=5, n_jobs=1),
        catboost.CatBoostClassifier(5, **QUIET),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_members_add_up_to_the_counts_that_the_library_stored(model, labels):
    assert_counts_add_up(copy.deepcopy(model).fit(X, labels.astype(int)), labels)


def test_xgboost_models_from_before_its_softmax_changed_add_up_too():
    def older_softmax(margins, _):
        p = special.softmax(margins, 1)
        return p - np.eye(3)[Y], 2 * p * (1 - p)

    settings = {"objective": "multi:softprob", "num_class": 3, "nthread": 1}
    assert_counts_add_up(xgboost.train(settings, xgboost.DMatrix(X, Y), 5, obj=older_softmax), Y)


def assert_counts_add_up(model, labels):
    leaves = adapter_of(model).leaf_reader()(X).labelled(labels)
    assert leaves.reached.shape[1] == len(leaves.counts) > 0
    for reached, weights, counts in zip(
        leaves.reached.T, leaves.weights.T, leaves.counts, strict=True
    ):
        used = np.unique(reached)
        sums, stored = np.bincount(reached, weights)[used], np.asarray(counts, float)[used]
        np.testing.assert_allclose(sums / sums.sum(), stored / stored.sum(), atol=1e-4)


def test_many_small_trees_name_their_members_and_no_others():
    def shallow():
        return ensemble.ExtraTreesClassifier(150, max_depth=3, random_state=0)

    assert auc_of(shallow()) > 0.95
    assert auc_of(make_pipeline(StandardScaler(), shallow())) > 0.95
    voting = ensemble.VotingClassifier(
        [("a", LogisticRegression()), ("b", shallow())], voting="soft"
    )
    assert auc_of(voting) > 0.95
    assert auc_of(shallow(), fitted_on=slice(0, 600, 2)) == pytest.approx(0.5, abs=0.08)


@pytest.mark.slow
def test_such_trees_pass_only_as_an_api():
    model = ensemble.ExtraTreesClassifier(60, max_depth=3, random_state=0).fit(X[:300], Y[:300])
    options = halves(X, Y) | {"fpr": 0.05, "max_tpr": 0.3, "n_shadows": 4}
    handed_out, served = (mia.audit(model, **options, release=r) for r in ("weights", "api"))
    assert handed_out.summary["gate"]["outcome"] == "exceeded"
    assert "One who can only query finds" in handed_out.summary["gate"]["message"]
    assert handed_out.summary["by_queries"] == served.summary["headline"]
    assert (served.summary["gate"]["outcome"], names(served)[-1]) == ("passed", "learned")
    aucs = {row["name"]: row["auc"] for row in handed_out.summary["attacks"]}
    assert aucs.pop("combined") > max(aucs.values()) - 0.02


@pytest.mark.slow
def test_a_weakened_combined_attack_never_makes_the_gate_easier():
    model = ensemble.ExtraTreesClassifier(9, max_depth=3, random_state=0).fit(X[:300], Y[:300] > 0)
    weak = Combined(stored=False, n_shadows=2)
    results = mia.audit(model, **halves(X, Y > 0), fpr=0.05, max_tpr=0.3, attacks=[weak])
    assert names(results) == [
        "marginal",
        "surrogate",
        "stored",
        "combined",
        "learned",
        "combined#6",
    ]


def test_an_encoder_lists_rare_categories():
    table = pd.DataFrame({"street": np.random.default_rng(0).integers(3000, size=600).astype(str)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    assert auc_of(model, table) > 0.9


def test_a_named_attack_trains_no_shadows_if_none_are_wanted():
    model = tree.DecisionTreeClassifier().fit(X[:300], Y[:300])
    results = mia.audit(model, **halves(X, Y), attacks="combined", n_shadows=0)
    assert (results.summary["attacks"][0]["n_shadows"], results.summary["models_trained"]) == (0, 0)
