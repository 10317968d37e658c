"""Shadows are faithful to the model, or known not to be."""

import copy
import dataclasses
import re

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from helpers import Kernel, Spy, blobs, halves, kinds, message, run
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import mia
from mia.adapters.scikit_learn.refitting import Cloning
from mia.attacks.bayesian import Base
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.attacks.rmia import Rmia
from mia.data.split import RandomSplit
from mia.defenses.dp_sgd import DpSgd
from mia.errors import InputError
from mia.lab.identity import identity_of
from mia.lab.shadows import MatchedPlan, Shadows
from mia.models.forest import RandomForest
from mia.models.mlp import Mlp
from mia.settings import settings

RECORDS, SPARE = blobs(600, 5), blobs(300, 5, seed=1)
X, Y = RECORDS.features, RECORDS.labels
SIDES, HELD = halves(X, Y), (SPARE.features, SPARE.labels)
LIRA = {"attacks": "lira", "n_shadows": 4}


def forest(features=X[:300], labels=Y[:300], **options):
    return RandomForestClassifier(10, random_state=0, **options).fit(features, labels)


FOREST = forest()


def auc(results):
    return results.summary["attacks"][0]["auc"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda frozen: frozen,
        CalibratedClassifierCV,
        lambda frozen: make_pipeline(CalibratedClassifierCV(frozen)),
        lambda frozen: VotingClassifier([("forest", frozen)], voting="soft"),
    ],
    ids=["bare", "calibrated", "in a pipeline", "voting"],
)
def test_no_shadow_contains_a_frozen_target(wrap):
    model = wrap(FrozenEstimator(FOREST)).fit(*HELD)
    twin = wrap(FrozenEstimator(forest(*HELD))).fit(*HELD)  # of the same recipe, on other records
    refits = (Cloning(each)(*SIDES["nonmembers"], seed=0) for each in (model, twin))
    np.testing.assert_array_equal(*(refit.predict_proba(X) for refit in refits))
    assert not kinds(mia.audit(model, **SIDES, **LIRA))


def stopped_lightgbm(**options):
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1, **options)
    callbacks = (
        [] if "early_stopping_round" in options else [lightgbm.early_stopping(3, verbose=False)]
    )
    return model.fit(X[:300], Y[:300], eval_set=[HELD], callbacks=callbacks)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "fit",
    [
        lambda: stopped_lightgbm(n_estimators=300),
        lambda: stopped_lightgbm(num_iterations=300, early_stopping_round=3),
        lambda: xgboost.XGBClassifier(n_estimators=300, early_stopping_rounds=3, n_jobs=1).fit(
            X[:300], Y[:300], eval_set=[HELD], verbose=False
        ),
        lambda: catboost.CatBoostClassifier(
            iterations=300, depth=3, early_stopping_rounds=1, allow_writing_files=False,
            thread_count=1, verbose=0, random_strength=0, bootstrap_type="No", learning_rate=0.5,
        ).fit(X[:300], Y[:300], eval_set=HELD),
    ],
    ids=["lightgbm", "lightgbm's aliases", "xgboost", "catboost"],
)  # fmt: skip
def test_a_refit_on_the_members_is_the_model_that_stopped_early(fit):
    model = fit()
    for given_as in (model, make_pipeline(StandardScaler(with_mean=False, with_std=False), model)):
        again = Cloning(given_as)(X[:300], Y[:300], 0)
        np.testing.assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "train"])
def test_a_shadow_that_lacks_a_class(library):
    labels = np.where(Y >= 2, Y + 1, Y)
    labels[[0, -1]] = 2, 9
    model, options = xgboost.XGBClassifier(n_estimators=5, n_jobs=1), {}
    if library == "lightgbm":
        model = lightgbm.LGBMClassifier(n_estimators=5, num_class=6, verbose=-1, n_jobs=1)
    model.fit(X[:300], labels[:300])
    if library == "train":
        model = forest(X[:300], labels[:300]).predict_proba
        options = {"train": lambda *data: forest(*data).predict_proba, "classes": range(6)}
    results = mia.audit(model, **halves(X, labels), **LIRA, **options)
    assert auc(results) > 0.65
    assert not kinds(results)


def test_one_hot_and_text_labels_give_the_shadows_of_plain_ones():
    first, *others = (
        mia.audit(FOREST, **halves(X, labels), **LIRA).scores["score"]
        for labels in (Y, np.eye(5)[Y], Y.astype(str))
    )
    np.testing.assert_array_equal(others, [first, first])
    renamed = mia.audit(FOREST, **halves(X, (Y + 1) % 5), **LIRA, classes=[1, 2, 3, 4, 0])
    np.testing.assert_array_equal(renamed.scores["score"], first)


def warm_start(features, labels):
    model = copy.deepcopy(FOREST).set_params(warm_start=True, n_estimators=14)
    return model.fit(features, labels)


@pytest.mark.parametrize(
    ("train", "reason"),
    [
        (warm_start, "know its members"),
        (lambda *data: forest(*data, min_samples_leaf=25), "overfit less"),
        (lambda *data: LogisticRegression().fit(*data), "overfit less"),
    ],
)
def test_shadows_that_behave_otherwise_keep_the_gate_shut(train, reason):
    results = mia.audit(FOREST, **SIDES, **LIRA, train=train)
    assert reason in message(results, "shadow_mismatch")
    assert "shadow_mismatch" in [lack["kind"] for lack in results.summary["attacker"]["lacks"]]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(5, random_state=0),
        make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=5)),
        GradientBoostingClassifier(n_estimators=2),
        KNeighborsClassifier(),
        SVC(),
        MLPClassifier(4, max_iter=40, learning_rate_init=0.05, random_state=0),
        lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
        xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
        catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False, thread_count=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_part_of_the_training_set_is_no_full_audit(model):
    model.fit(X[:300], Y[:300] < 2)
    results = mia.audit(model, **halves(X[150:450], Y[150:450] < 2), attacks="base", n_shadows=2)
    assert kinds(results) - {"stored_rows"} == {"shadow_mismatch"}
    [times] = re.findall(r"([\d.]+) times as many records", message(results, "shadow_mismatch"))
    assert float(times) == pytest.approx(2, abs=0.2)


def test_non_members_that_were_trained_on_are_noticed():
    records = blobs(3000, 5)
    model = forest(records.features[:1750], records.labels[:1750])
    results = mia.audit(model, **halves(records.features, records.labels), **LIRA)
    assert "none of the non-members was trained on" in message(results, "shadow_mismatch")


def test_a_shadow_knows_the_categories_that_its_records_lack():
    table = pd.DataFrame({"x": X[:, 0], "city": np.where(RECORDS.ids == 0, "rare", "usual")})
    encoder = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    model = make_pipeline(encoder, LogisticRegression()).fit(table[:300], Y[:300])
    assert not kinds(mia.audit(model, **halves(table, Y), **LIRA))


def test_weights_that_the_refits_lack_are_noticed():
    model = LogisticRegression().fit(X[:300], Y[:300], np.where(Y[:300] == 0, 30, 1))
    assert "shadow_mismatch" in kinds(mia.audit(model, **SIDES, **LIRA))
    assert not kinds(mia.audit(LogisticRegression().fit(X[:300], Y[:300]), **SIDES, **LIRA))


@pytest.mark.parametrize(
    ("train", "cause"),
    [(lambda *data: 1 / 0, "division by zero"), (lambda *data: None, "returned nothing"),
     (lambda *data: FOREST, "the audited model again")],
)  # fmt: skip
def test_a_refit_that_fails_names_its_cause(train, cause):
    with pytest.raises(InputError, match=cause):
        mia.audit(FOREST, **SIDES, **LIRA, train=train)


@pytest.mark.parametrize("attack", ["lira", "lira_offline", "rmia", "entropy", "learned"])
def test_after_an_80_20_split_shadows_have_the_targets_size(attack):
    sizes, sides = [], halves(X[:400], Y[:400], 320)
    results = mia.audit(
        forest(*sides["members"]),
        **sides,
        attacks=attack,
        n_shadows=2,
        train=lambda *data: sizes.append(len(data[1])) or forest(*data),
    )
    assert (sizes, results.summary["attacks"][0]["n_shadows"]) == ([320] * 5, 5)
    assert auc(results) > 0.75
    assert not kinds(results)


def test_an_odd_number_of_records():
    records = blobs(601, 5)
    sides = halves(records.features, records.labels)
    assert auc(mia.audit(forest(*sides["members"]), **sides, attacks="learned", n_shadows=4)) > 0.9


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_experiments_record_that_both_shadows_of_a_pair_hold(tmp_path):
    attacks = [
        *(kind(n_shadows=2) for kind in (Lira, OfflineLira, Rmia)),
        Base(n_shadows=2, offline=True),
        Lira(n_shadows=4, variance="per_record"),
        Learned(n_shadows=4, backbone=None),
        spy := Spy(),
    ]
    split = RandomSplit(member=0.3, nonmember=0.15, calibration=0.155)
    results = run(tmp_path, blobs(200, 5), attacks=attacks, split=split, target=Kernel(4))
    assert spy.seen[0].shadows(2).trained_on(spy.seen[0].candidates).all(axis=0).sum() == 1
    assert min(row["auc"] for row in results.summary["attacks"][:-1]) > 0.7


@given(st.integers(30, 400), st.floats(0.03, 0.99), st.sampled_from([1, 4]), st.integers(0, 99))
def test_each_group_has_every_person_in_and_out_at_the_targets_size(n_people, share, rows, seed):
    records = dataclasses.replace(blobs(n_people * rows), person=np.arange(n_people).repeat(rows))
    size = max(int(share * n_people), 3) * rows
    plan = MatchedPlan(records, records.take(slice(0)), size, seed)
    assert plan.rounded(1) == plan.group_size <= max(20, len(records) / size + 1)
    seen = Shadows(plan, [None] * 2 * plan.group_size).trained_on(records)
    for group in np.split(seen, 2):
        assert (group.any(axis=0) & ~group.all(axis=0)).all()
    assert np.abs(seen.sum(axis=1) - size).max() <= 0.05 * size + rows + 1
    assert np.array_equal(seen, seen[:, ::rows].repeat(rows, axis=1))


@settings
class Counting(Mlp):
    def fit(self, records, seed):
        FITS.append(len(records))
        return Kernel().fit(records, seed)


FITS = []


def test_a_subclasss_fit_trains_its_shadows_too(tmp_path):
    run(tmp_path, target=Counting(), attacks=[Lira(n_shadows=4)])
    assert FITS == [120] * 5
    with pytest.raises(InputError, match="would skip the `fit` of Counting"):
        run(tmp_path, target=Counting(), defense=DpSgd())


def recipe(module, depth):
    """As two projects might each define it."""
    source = f"""
@settings
class Mine(RandomForest):
    version = 1

    def fit(self, records, seed):
        return RandomForest(n_trees=2, max_depth={depth}).fit(records, seed)
"""
    exec(source, scope := {"settings": settings, "RandomForest": RandomForest, "__name__": module})
    return scope["Mine"]()


def test_recipes_with_one_class_name_share_no_models(tmp_path):
    recipes = [
        recipe("helpers", 1),
        recipe("helpers", 1),
        recipe("helpers", 9),
        recipe("conftest", 1),
    ]
    trained = [run(tmp_path, target=each).summary["models_trained"] for each in recipes]
    assert trained == [1, 0, 1, 1]
    assert "classes" not in identity_of(RandomForest())
