"""A model is asked and read as its owner does it, or the audit says that something is wrong."""

import gzip
import io
import json
import pickle
from pathlib import Path

import helpers
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from helpers import blobs, halves, kinds, message, outcome
from scipy import special
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import mia
from mia.adapters.inputs import Inputs
from mia.adapters.predictions import predictions_of
from mia.errors import InputError
from mia.report.results import Results
from mia.tasks.classification import Classification
from mia.tasks.confidence import hinge
from mia.tasks.logits import as_logits

RECORDS = blobs(600)
X, Y = RECORDS.features, RECORDS.labels
MEMBER = RECORDS.ids < 300
SIDES = halves(X, Y)
FOREST = RandomForestClassifier(20, random_state=0).fit(*SIDES["members"])
QUICK = {"attacks": "marginal"}
REFITS = {"attacks": "base", "n_shadows": 2}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def audit_file(*options, attack="marginal"):
    given = "audit", "t.csv", "--member", "m", "--label", "y", "--attack", attack, "--out", "out"
    result = helpers.mia(*given, *options)
    assert result.exit_code == 0, result.output
    return Results.load("out")


def assert_gives(results, probabilities, labels):
    expected = hinge(as_logits(probabilities), labels)
    # Beyond that, probabilities have rounded.
    np.testing.assert_allclose(
        np.minimum(results.scores["score"], 15), expected.clip(max=15), 0, 1e-6
    )


def encoding(table, labels, members):
    text = list(table.select_dtypes(exclude="number"))
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((encoder, text), remainder=StandardScaler())
    return make_pipeline(steps, LogisticRegression(max_iter=500)).fit(
        table[members], labels[members]
    )


@pytest.mark.parametrize(
    "reading",
    [
        {},
        {"skipinitialspace": True},
        {"skipinitialspace": True, "keep_default_na": False},
        {"skipinitialspace": True, "na_values": "?"},
        {"skipinitialspace": True, "dtype": {"code": str}},
    ],
    ids=str,
)
@pytest.mark.slow
def test_a_model_gets_a_files_text_as_its_owner_read_it(reading):
    rng = np.random.default_rng(0)
    spelled = np.array([["Oslo", "NA", "?"], ["Bern", "Rome", "Riga"]])
    table = pd.DataFrame({"size": X[:, 0].round(2), "code": rng.integers(10, 14, 600) + Y})
    table["city"] = spelled[rng.integers(2, size=600), Y]
    text = table.assign(y=Y, m=MEMBER).to_csv(index=False).replace(",", ", ")
    Path("t.csv").write_text(text)
    own = pd.read_csv(io.StringIO(text), **reading).iloc[:, :3]
    model = encoding(own, Y, MEMBER)
    skops.io.dump(model, "m.skops")
    assert_gives(audit_file("--model", "m.skops"), model.predict_proba(own), Y)


def test_a_category_in_another_case_or_unicode_form_is_the_models_own():
    table = pd.DataFrame({"x": X[:, 0], "city": np.array(["Zürich", "Oslo", "OSLO"])[Y]})
    skops.io.dump(model := encoding(table, Y, MEMBER), "m.skops")
    city = table["city"].replace("Zürich", "ZU\N{COMBINING DIAERESIS}RICH")
    table.assign(city=city, y=Y, m=MEMBER).to_csv("t.csv", index=False)
    assert_gives(audit_file("--model", "m.skops"), model.predict_proba(table), Y)


def test_adult_as_distributed(real_data):
    rows = gzip.decompress((real_data / "adult" / "adult.data.gz").read_bytes()).decode()
    lines = [f"{row},{at % 2}" for at, row in enumerate(rows.splitlines()[:2000])]
    Path("t.csv").write_text("\n".join([",".join("abcdefghijklnoym"), *lines]))
    table = pd.read_csv("t.csv")
    features, labels = table.iloc[:, :-2], table["y"]
    model = encoding(features, labels, table["m"] == 1)
    skops.io.dump(model, "m.skops")
    results = audit_file("--model", "m.skops")
    assert_gives(results, model.predict_proba(features), (labels == " >50K").to_numpy(int))


def as_text(table):
    return table.astype(str)


def test_whole_numbers_stay_whole_and_named_columns_find_their_places():
    from sklearn.preprocessing import FunctionTransformer

    table = pd.DataFrame({"First": Y + 16, "Second": RECORDS.ids % 4})
    steps = FunctionTransformer(as_text), OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(*steps, LogisticRegression()).fit(table[MEMBER], Y[MEMBER])
    Path("m.pkl").write_bytes(pickle.dumps(model))
    table.rename(columns=str.lower).assign(y=Y, m=MEMBER).to_csv("t.csv", index=False)
    options = "--model", "m.pkl", "--run-code-in-model", "--features", "second,first"
    assert_gives(audit_file(*options), model.predict_proba(table), Y)


@pytest.mark.parametrize("header", ["p{}", "proba{}", "P(class{})", "p{:02}", "{}_score"])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.slow
def test_numbered_columns_are_matched_by_their_numbers(header, first):
    records = blobs(600, 12, 12)
    answers = special.softmax(records.features, axis=1)
    table = pd.DataFrame(answers, columns=[header.format(first + at) for at in range(12)])
    table = table.sort_index(axis=1)
    table.assign(y=records.labels + first, m=MEMBER).to_csv("t.csv", index=False)
    assert_gives(audit_file("--probabilities", ",".join(table)), answers, records.labels)


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_one_against_one_scores_are_turned_into_classes(n_classes):
    records = blobs(200, n_classes)
    data = records.features, records.labels
    expected = SVC().fit(*data).decision_function(records.features).reshape(200, -1)
    pairwise = SVC(decision_function_shape="ovo")
    searched = GridSearchCV(make_pipeline(pairwise), {}, cv=2).fit(*data)
    for model in (pairwise.fit(*data), pairwise.decision_function, searched):
        logits = predictions_of(model, Inputs.of(records.features)).outputs
        np.testing.assert_allclose(logits[:, -expected.shape[1] :], expected)


@pytest.mark.parametrize("names", [[1, 2], [-1, 1], [2.0, 7.0], ["no", "yes"], [1, 2, 3]], ids=str)
def test_a_function_that_gives_labels(names):
    labels = np.array(names)[Y % len(names)]
    model = RandomForestClassifier(5, random_state=0).fit(X[MEMBER], labels[MEMBER])
    results = mia.audit(model.predict, **halves(X, labels), **QUICK)
    assert np.array_equal(results.scores["score"] > 0, model.predict(X) == labels)
    assert results.scores["score"].abs().nunique() == 1


@pytest.mark.parametrize(
    ("scale", "outputs"),
    [((300, 550), "auto"), ((300, 550), "logits"), ((0, 100), "auto"), ((1, 9), "auto")],
)
def test_a_score_on_a_scale_of_its_own_is_refused(scale, outputs):
    def score(batch):
        return np.round(scale[0] + scale[1] * FOREST.predict_proba(batch)[:, 1])

    with pytest.raises(InputError, match="Turn them into probabilities"):
        mia.audit(score, **halves(X, Y == 1), outputs=outputs)


@pytest.mark.parametrize(
    "change",
    [
        lambda p: np.where(p == 0, -1.2e-7, p),
        lambda p: np.where(p == 1, 1 + 1e-5, p),
        lambda p: p * 20,
    ],
    ids=["below 0", "above 1", "votes"],
)
def test_probabilities_that_do_not_look_it(change):
    answers = FOREST.predict_proba(X)
    assert (change(answers) != answers).any()
    np.testing.assert_allclose(as_logits(change(answers)), as_logits(answers), atol=1e-9)


# The one check for all such mistakes


def test_the_fit_is_scikit_learns_auc_and_its_error_that_of_chance():
    from sklearn.metrics import roc_auc_score

    rng, labels = np.random.default_rng(0), (Y == 0) * 1
    logits = np.c_[np.zeros(600), X[:, 0]]
    assert Classification().fit(logits, labels).auc == pytest.approx(roc_auc_score(labels, X[:, 0]))
    for n_classes in (2, 5):
        fits = [
            Classification().fit(rng.normal(size=(600, n_classes)), RECORDS.ids % n_classes)
            for _ in range(200)
        ]
        assert np.std([fit.auc for fit in fits]) == pytest.approx(fits[0].chance_error, rel=0.15)


def test_columns_in_another_order_give_no_verdict_but_keep_the_figures():
    skops.io.dump(FOREST, "m.skops")
    table = pd.DataFrame(X[:, [0, 4, 5, 3, 1, 2]]).add_prefix("x")
    table.assign(y=Y, m=MEMBER).to_csv("t.csv", index=False)
    results = audit_file("--model", "m.skops", "--n-shadows", 2, attack="base")
    assert (outcome(results), bool(results.summary["headline"])) == ("untrusted", True)
    assert "their order" in results.summary["verdict"]["message"]
    assert json.loads(Path("out/results.json").read_text())["attacks"][0]["auc"] > 0.3


@pytest.mark.parametrize(
    ("model", "sides", "options"),
    [
        (FOREST.predict_proba, halves(np.roll(X, 3, axis=1), Y), QUICK),
        (FOREST, halves(np.roll(X, 3, axis=1), Y), QUICK),
        (FOREST.predict_proba, halves(X, np.roll(Y, 1)), QUICK),
        (FOREST, halves(X * 5 + 3, Y), REFITS),
        (FOREST, halves(blobs(600, seed=1).features, blobs(600, seed=1).labels), REFITS),
    ],
    ids=["columns", "columns, one refit", "labels", "scaling", "other members"],
)
def test_a_model_that_does_not_fit_its_members_is_untrusted(model, sides, options):
    results = mia.audit(model, **sides, **options, max_tpr=0.5, allow_weak=True)
    assert "model's training records" in message(results, "misread")
    assert (outcome(results), results.summary["gate"]["outcome"]) == ("untrusted", "undecided")


@pytest.mark.slow
def test_honestly_weak_models_are_trusted():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 2))
    rare = features[:, 0] + 2 * rng.normal(size=3000) > 4.5
    unbalanced = LogisticRegression().fit(features[:1500], rare[:1500])
    assert not unbalanced.predict(features).any()
    coins = rng.random(3000) < 0.5
    hopeless = LogisticRegression().fit(features[:1500], coins[:1500])

    def noisy(features, labels):
        """Output perturbation, as a differentially private recipe has it."""
        model = LogisticRegression().fit(features, labels)
        model.coef_ += rng.normal(0, 1, model.coef_.shape)
        return model

    for model, sides, options in [
        (unbalanced, halves(features, rare), REFITS),
        (unbalanced.predict_proba, halves(features, rare), QUICK),
        (unbalanced.predict, halves(features, rare), QUICK),
        (hopeless, halves(features, coins), REFITS),
        (hopeless, halves(features, coins), QUICK),
        *((noisy(X[:300], Y[:300]), SIDES, REFITS | {"train": noisy}) for _ in range(10)),
    ]:
        assert "misread" not in kinds(mia.audit(model, **sides, **options))


def test_a_misspelt_column_is_named():
    table = pd.DataFrame(X).add_prefix("x").assign(city=np.array(["Oslo", "Bern"])[RECORDS.ids % 2])
    model = encoding(table, Y, MEMBER)
    assert not kinds(mia.audit(model, **halves(table, Y), **QUICK))
    results = mia.audit(model, **halves(table.assign(city=" " + table["city"]), Y), **QUICK)
    assert (outcome(results), "column 'city'" in message(results, "misread")) == ("untrusted", True)


def test_a_gate_gets_one_refit_to_compare_with():
    sides = halves(X * 2, Y)
    assert not kinds(mia.audit(FOREST, **sides, **QUICK))
    assert kinds(mia.audit(FOREST, **sides, **QUICK, max_tpr=0.5, allow_weak=True)) == {"misread"}


def test_truth_values_with_gaps_and_long_codes_are_read_as_pandas_reads_them():
    flags = np.array([True, False, None])[Y]
    table = pd.DataFrame({"flag": flags, "code": 2**60 + RECORDS.ids % 7 + Y, "y": Y, "m": MEMBER})
    table.to_csv("t.csv", index=False)
    own = pd.read_csv("t.csv")[["flag", "code"]]
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    Path("m.pkl").write_bytes(pickle.dumps(model.fit(own[MEMBER], Y[MEMBER])))
    assert_gives(audit_file("--model", "m.pkl", "--run-code-in-model"), model.predict_proba(own), Y)


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "histograms", "selector"])
def test_models_of_category_columns_get_faithful_shadows_from_a_file(kind):
    table = pd.DataFrame(
        {"x": X[:, 0], "city": pd.Categorical(np.array([*"abc"])[Y * (X[:, 5] < 1)])}
    )
    chosen = make_column_selector(dtype_include="category")
    model = {
        "lightgbm": lightgbm.LGBMClassifier(n_estimators=9, verbose=-1, n_jobs=1),
        "xgboost": xgboost.XGBClassifier(n_estimators=9, enable_categorical=True, n_jobs=1),
        "histograms": HistGradientBoostingClassifier(max_iter=9),
        "selector": make_pipeline(
            make_column_transformer((OneHotEncoder(), chosen), (StandardScaler(), ["x"])),
            LogisticRegression(),
        ),
    }[kind].fit(table[MEMBER], Y[MEMBER])
    Path("m.pkl").write_bytes(pickle.dumps(model))
    table.assign(y=Y, m=MEMBER).to_csv("t.csv", index=False)
    results = audit_file("--model", "m.pkl", "--run-code-in-model", "--n-shadows", 4, attack="base")
    assert results.summary["target"]["test_accuracy"] == model.score(table[~MEMBER], Y[~MEMBER])
    assert not kinds(results)


def test_a_function_that_gives_a_dict_for_each_record():
    def function(batch):
        return [
            dict(zip("bac", row[[1, 0, 2]], strict=True)) for row in FOREST.predict_proba(batch)
        ]

    results = mia.audit(function, **halves(X, np.array([*"abc"])[Y]), **QUICK)
    assert_gives(results, FOREST.predict_proba(X), Y)
