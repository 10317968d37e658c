"""Hardening finds a model that passes, and its verdict owes nothing to the search."""

import hashlib
import json

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from helpers import assert_typed, halves
from helpers import mia as command
from scipy import stats
from sklearn import datasets, ensemble, linear_model, metrics, naive_bayes, neighbors, svm, tree
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mia
from mia.audits.given import subject_of
from mia.errors import InputError
from mia.hardening.recipes import recipes_for
from mia.hardening.utility import Utility
from mia.report.results import Results
from mia.stats.separation import provable, separation, tpr_at

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = datasets.make_classification(800, 5, flip_y=0.25, random_state=0)
SIDES = halves(X, Y)
GATE = {"fpr": 0.05, "max_tpr": 0.25}
TREE = tree.DecisionTreeClassifier(random_state=0).fit(*SIDES["members"])
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def test_the_separation_of_two_normals_is_their_distance():
    rng = np.random.default_rng(0)
    assert separation(rng.normal(0.7, size=10**5), rng.normal(size=10**5), 0.01) == pytest.approx(
        0.7, abs=0.03
    )
    assert tpr_at(0.01, 0.7) == pytest.approx(stats.norm.sf(stats.norm.isf(0.01) - 0.7))
    aim = provable(0.05, 0.01, 3000, 3000, errors=1)
    found = [
        np.mean(rng.normal(aim, size=3000) > np.quantile(rng.normal(size=3000), 0.99))
        for _ in range(600)
    ]
    assert np.mean(np.array(found) > 0.05) == pytest.approx(stats.norm.sf(1), abs=0.05)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(3),
        ensemble.ExtraTreesRegressor(3),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.HistGradientBoostingRegressor(max_iter=3),
        ensemble.BaggingClassifier(tree.DecisionTreeClassifier(), 2),
        GridSearchCV(tree.DecisionTreeClassifier(), {"max_depth": [20]}, cv=2),
        make_pipeline(StandardScaler(), MLPRegressor(max_iter=3)),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
        linear_model.Ridge(),
        svm.SVC(),
        neighbors.KNeighborsClassifier(),
        xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
        catboost.CatBoostClassifier(3, max_depth=3, **QUIET),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_printed_code_gives_the_model_of_each_family(model):
    features, labels = X[:150], Y[:150]
    recipes = recipes_for(model.fit(features, labels), None, None, features, 150)
    settings = [each for each in recipes.first_tried() if each.get("method") == "plain"][-1]
    names = {"clone": clone, "model": model, "X": features, "y": labels}
    pasted, fitted = (
        eval(recipes.code(settings), names),
        recipes.fit(settings, (features, labels), 0),
    )
    changed = {name: value for name, value in settings.items() if name != "method"}
    assert changed
    for each in (pasted, fitted):
        assert {name: each.get_params()[name] for name in changed} == changed


@pytest.mark.parametrize("method", ["distilled", pytest.param("dp_sgd", marks=pytest.mark.slow)])
def test_the_other_methods_give_a_plain_estimator_that_has_learnt(method):
    table, words = pd.DataFrame(X).add_prefix("x"), np.array(["no", "yes"])[Y]
    model = make_pipeline(StandardScaler(), MLPClassifier(max_iter=30)).fit(
        table[:400], words[:400]
    )
    recipes = recipes_for(model, None, None, table, 400)
    [settings] = (each for each in recipes.first_tried() if each.get("method") == method)
    fitted = recipes.fit(settings, (table[:400], words[:400]), 0)
    assert type(fitted[-1]) is MLPClassifier
    assert fitted.score(table[400:], words[400:]) > 0.7


@pytest.mark.parametrize(
    ("model", "labels", "scoring"),
    [
        (linear_model.LogisticRegression(), np.array(["b", "a"])[Y], "roc_auc"),
        (linear_model.LogisticRegression(), Y + (X[:, 0] > 1), "neg_log_loss"),
        (linear_model.LogisticRegression(), Y + (X[:, 0] > 1), "f1_macro"),
        (neighbors.KNeighborsClassifier(9), np.c_[Y, X[:, 0] > 0], "f1_macro"),
        (MLPClassifier(max_iter=20), np.c_[Y, X[:, :2] > 0], "roc_auc"),
        (linear_model.Ridge(), X[:, 0] ** 3, "neg_mean_absolute_error"),
    ],
)
def test_the_utility_is_scikit_learns(model, labels, scoring):
    sides = halves(X, labels)
    subject = subject_of(model.fit(*sides["members"]), sides, None, "auto")
    scorer = metrics.get_scorer(scoring)
    for given in (scoring, scorer):
        assert Utility.of(given, subject)(model, subject) == pytest.approx(
            scorer(model, *sides["nonmembers"])
        )


@pytest.mark.slow
def test_the_verdict_rests_on_other_nonmembers_and_a_stopped_search_goes_on(tmp_path):
    trained, scored = [], []

    def train(features, labels, leaf):
        if len(trained) == 6 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        trained.append(leaf)
        return tree.DecisionTreeClassifier(min_samples_leaf=leaf).fit(features, labels)

    def accuracy(model, features, labels):
        scored.append(set(features[:, 0]))
        return model.score(features, labels)

    options = {"train": train, "space": {"leaf": (1, 100)}, "scoring": accuracy, "n_trials": 5}
    options |= SIDES | GATE | {"out": tmp_path / "out"}
    with pytest.raises(KeyboardInterrupt):
        mia.harden(TREE, **options)
    hardened = mia.harden(TREE, **options)
    assert hardened.trials["settings.leaf"].tolist()[:3] == trained[:6:2]
    assert trained[6] == hardened.trials["settings.leaf"][3]  # and not the first again

    judged = hardened.results.scores.query("role == 'nonmember'")["record"].unique()
    searched = min(scored, key=len)
    assert not searched & set(X[judged, 0])
    assert len(searched) + len(judged) == 400
    assert hardened.results.summary["attacker"]["full_strength"]
    assert hardened.model.min_samples_leaf == hardened.settings["leaf"] > 5
    assert hardened.model.tree_.n_node_samples[0] == 400
    assert f"train(..., leaf={hardened.settings['leaf']})" in str(hardened)
    assert_typed(Results.load(tmp_path / "out"))


@pytest.mark.slow
def test_if_nothing_passes_there_is_no_model():
    model = neighbors.KNeighborsClassifier().fit(*SIDES["members"])
    hardened = mia.harden(model, **SIDES, **GATE, space={"n_neighbors": [3, 30]}, n_trials=2)
    assert (hardened.model, hardened.passed) == (None, False)
    assert isinstance(hardened.nearest, neighbors.KNeighborsClassifier)
    assert "No model passed" in str(hardened)
    assert "May it ship? No" in hardened.results.to_html()


@pytest.mark.slow
def test_a_torch_network_is_hardened_through_its_train_function():
    def train(features, labels, steps):
        torch.manual_seed(len(features) + int(labels[:20].sum()))
        layers = torch.nn.Linear(5, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2)
        optimizer = torch.optim.Adam((module := torch.nn.Sequential(*layers)).parameters(), 0.03)
        for _ in range(steps):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(features), labels).backward()
            optimizer.step()
        return module

    sides = halves(torch.tensor(X).float(), torch.tensor(Y))
    model = train(*sides["members"], 100)
    hardened = mia.harden(model, **sides, **GATE, train=train, space={"steps": [15]}, n_trials=1)
    assert isinstance(hardened.model, torch.nn.Sequential)
    assert "gradient" in hardened.results.summary["gate"]["message"]


@pytest.mark.slow
def test_the_command_writes_the_model_that_its_report_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").assign(y=Y, member=np.arange(800) < 400).to_csv(
        "t.csv", index=False
    )
    skops.io.dump(TREE, "tree.skops")
    options = ["harden", "t.csv", "--label", "y", "--fpr", 0.05, "--max-tpr", 0.25, "--out", "out"]
    result = command(*options, "--model", "tree.skops", "--n-trials", 5)
    assert result.exit_code == 0, result.output
    assert "set_params(min_samples_leaf=" in result.output
    summary = json.loads((tmp_path / "out/results.json").read_text())
    written = (tmp_path / "out/hardened.skops").read_bytes()
    assert summary["subject"]["hash"] == hashlib.sha256(written).hexdigest()
    assert summary["hardening"]["utility"] > summary["hardening"]["utility_before"]
    assert len(pd.read_csv("out/trials.csv")) == 5
    # One that its owner has put there is never replaced.
    (tmp_path / "out/hardened.skops").write_bytes(b"mine")
    assert command(*options, "--model", "tree.skops").exit_code == 2
    assert (tmp_path / "out/hardened.skops").read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"max_tpr": 0.06}, "hardly any model could be shown"),
        ({"fpr": 0.001}, "Give about 3,100 non-members"),
        ({"scoring": "aucc"}, "no scorer 'aucc'"),
        ({"scoring": "neg_mean_gamma_deviance"}, "The scorer neg_mean_gamma_deviance failed"),
        ({"model": TREE.predict_proba}, "give both `train"),
        ({"model": naive_bayes.GaussianNB().fit(X, Y)}, "knows no setting of this GaussianNB"),
        ({"space": {"max_depth": 3}}, "Give a range as"),
        ({"space": {"depth": (1, 3)}}, "Invalid parameter 'depth'"),
        ({"members": X[:400], "nonmembers": X[400:]}, "and the labels"),
        ({"n_trials": 0}, "n_trials"),
    ],
)
def test_bad_input_names_its_cause(changes, words):
    with pytest.raises(InputError, match=words):
        mia.harden(**{"model": TREE} | SIDES | GATE | changes)
