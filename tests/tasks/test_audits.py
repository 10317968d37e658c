"""Audits of regression and multi-label models, and of a user's own scores."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from helpers import assert_typed, halves, kinds, message, names, outcome
from helpers import mia as command
from scipy import sparse, stats
from sklearn import datasets, ensemble, linear_model, metrics, multioutput, neighbors
from torch import nn
from torch.utils.data import TensorDataset

import mia
from mia.errors import InputError
from mia.report.results import Results

X, Y = datasets.make_regression(600, 4, noise=40, random_state=0)
TAGS = (X[:, :3] + np.random.default_rng(0).normal(size=(600, 3)) > 0.5).astype(int)
FOREST = ensemble.RandomForestRegressor(10, random_state=0).fit(X[:300], Y[:300])
TAGGER = ensemble.RandomForestClassifier(10, random_state=0).fit(X[:300], TAGS[:300])


def gate(results):
    return results.summary["gate"]["outcome"]


@pytest.mark.parametrize(("model", "labels"), [(FOREST, Y), (TAGGER, TAGS)])
@pytest.mark.slow
def test_an_overfitted_forest_fails_the_gate(model, labels):
    results = mia.audit(model, **halves(X, labels), n_shadows=4, fpr=0.05, max_tpr=0.1)
    assert_typed(results)
    assert names(results) == ["marginal", "surrogate", "stored", "learned", "combined"]
    assert (gate(results), kinds(results)) == ("exceeded", set())
    metric = metrics.r2_score if labels is Y else partial(metrics.f1_score, average="micro")
    expected = metric(labels[300:], model.predict(X[300:]))
    assert results.summary["target"]["test_score"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (linear_model.Ridge(), Y),
        (multioutput.MultiOutputClassifier(linear_model.LogisticRegression()), TAGS),
    ],
)
@pytest.mark.slow
def test_a_linear_model_passes(model, labels):
    results = mia.audit(
        model.fit(X[:300], labels[:300]), **halves(X, labels), n_shadows=4, fpr=0.05, max_tpr=0.3
    )
    assert gate(results) == "passed", results.summary["gate"]["message"]


def test_a_label_that_one_member_has_does_not_stop_the_shadows():
    labels = np.c_[TAGS, np.arange(600) == 0]
    model = multioutput.MultiOutputClassifier(linear_model.LogisticRegression()).fit(
        X[:300], labels[:300]
    )
    results = mia.audit(
        model, **halves(X, sparse.csr_matrix(labels), 300), attacks="lira", n_shadows=2
    )
    assert results.summary["models_trained"] == 2


@pytest.mark.parametrize("change", [np.exp, lambda y: 1000 * y])
@pytest.mark.parametrize("model", [FOREST, FOREST.predict], ids=["estimator", "function"])
def test_labels_in_other_units_never_pass(model, change):
    labels = change(Y / 100)
    results = mia.audit(
        model, **halves(X, labels), attacks="marginal", max_tpr=0.2, allow_weak=True
    )
    assert (outcome(results), gate(results)) == ("untrusted", "undecided")
    assert "another scale" in message(results, "misread")


def test_rounded_predictions_are_a_weaker_audit_unless_they_are_the_models_own():
    tree = ensemble.RandomForestRegressor(1, random_state=0).fit(X[:300], Y[:300].round(-1))
    models = FOREST.predict, lambda batch: FOREST.predict(batch).round(-1), tree
    found = (kinds(mia.audit(model, **halves(X, Y), attacks="marginal")) for model in models)
    assert ["coarse" in each for each in found] == [False, True, False]


def test_a_model_shrunk_to_the_mean_is_not_taken_for_misread():
    model = linear_model.Ridge(1e5).fit(X[:300], Y[:300])
    assert kinds(mia.audit(model, **halves(X, Y), attacks="marginal")) == set()


def test_columns_in_another_order_and_sorted_labels_are_noticed():
    assert "misread" in kinds(
        mia.audit(FOREST, **halves(X[:, ::-1], Y), attacks="marginal", max_tpr=0.2)
    )
    results = mia.audit(None, **halves(np.sort(Y) + X[:, 0], np.sort(Y)))
    assert "by their labels" in message(results, "shift")


def test_extreme_values_are_judged_apart():
    rng = np.random.default_rng(0)
    labels = rng.normal(size=4000)
    remembered = (np.arange(4000) < 2000) & (labels > np.quantile(labels, 0.9))
    outputs = np.where(remembered, labels, labels + rng.normal(size=4000) / 2)
    results = mia.audit(None, **halves(outputs, labels), max_tpr=0.2, allow_weak=True)
    assert results.summary["headline"]["tpr_interval"][1] < 0.2
    assert gate(results) == "exceeded"
    assert "the label = highest tenth" in results.summary["gate"]["message"]


def test_a_torch_regressor_whose_records_carry_their_numbers():
    torch.manual_seed(0)
    network, inputs, labels = (
        nn.Linear(4, 1),
        torch.tensor(X).float(),
        torch.tensor(Y / 100).float(),
    )
    sides = [
        TensorDataset(inputs[rows], labels[rows], rows) for rows in torch.arange(600).split(300)
    ]
    results = mia.audit(network, *sides, attacks="marginal")
    expected = metrics.r2_score(labels[:300], network(inputs[:300]).detach())
    assert results.summary["target"]["train_score"] == pytest.approx(expected)


def test_a_regression_needs_its_labels():
    with pytest.raises(InputError, match="needs the true values"):
        mia.audit(FOREST, X[:300], X[300:])


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pd.DataFrame(X).add_prefix("x").assign(member=np.arange(600) < 300)


def audited(table, *options):
    table.to_csv("table.csv", index=False, sep=";", decimal=",")
    result = command("audit", "table.csv", *options, "--out", "out")
    assert result.exit_code == 0, result.output
    return Results.load("out")


@pytest.mark.slow
def test_files_give_what_python_gives(table):
    options = ["--attack", "lira", "--n-shadows", "2"]
    skops.io.dump(FOREST, "model.skops")
    expected = mia.audit(FOREST, **halves(X, Y), attacks="lira", n_shadows=2).scores["score"]
    results = audited(table.assign(y=Y), "--label", "Y", "--model", "model.skops", *options)
    np.testing.assert_allclose(results.scores["score"], expected, atol=1e-6)

    saved = table.assign(y=Y, guess=FOREST.predict(X)).eval("error = y - guess")
    results = audited(saved, "--label", "y", "--predictions", "guess", "--attack", "surrogate")
    expected = mia.audit(FOREST, **halves(X, Y), attacks="surrogate")
    assert results.summary["attacks"][0]["auc"] == pytest.approx(
        expected.summary["attacks"][0]["auc"], abs=0.01
    )


def test_saved_probabilities_are_matched_with_the_labels_by_name(table):
    tags = ["cat", "dog", "owl"]
    for tag, labels in zip(tags, TAGS.T, strict=True):
        table[f"is_{tag}"] = np.where(labels, "yes", "no")
    for tag, probabilities in reversed([*zip(tags, TAGGER.predict_proba(X), strict=True)]):
        table[f"p_{tag}"] = probabilities[:, 1]
    results = audited(table, "--label", "is_*", "--probabilities", "p_*", "--attack", "marginal")
    expected = metrics.f1_score(TAGS[:300], TAGGER.predict(X[:300]), average="micro")
    assert results.summary["target"]["train_score"] == pytest.approx(expected)


def test_infer_from_files(table):
    skops.io.dump(neighbors.KNeighborsRegressor(1).fit(X[:50], Y[:50]), "model.skops")
    table = table.assign(y=Y).drop(columns="member")
    table[:100].to_csv("new.csv", index=False)
    table[100:].to_csv("known.csv", index=False)
    result = command(
        "infer",
        "new.csv",
        "--nonmembers",
        "known.csv",
        "--label",
        "y",
        "--model",
        "model.skops",
        "--out",
        "out",
    )
    assert result.exit_code == 0, result.output
    flagged = pd.read_csv("out/decisions.csv")["member"]
    assert flagged[:50].mean() > 0.9
    assert flagged[50:].mean() < 0.1


def test_own_scores_get_the_tpr_that_two_normals_have():
    rng = np.random.default_rng(0)
    sides = rng.normal(1.5, 1, 20_000), rng.normal(0, 1, 20_000)
    results = mia.audit_scores(*sides, max_tpr=0.5)
    assert_typed(results)
    low, high = results.summary["headline"]["tpr_interval"]
    assert low < stats.norm.sf(stats.norm.isf(0.01) - 1.5) < high < low + 0.04
    expected = metrics.roc_auc_score(np.arange(40_000) < 20_000, np.concatenate(sides))
    assert results.summary["attacks"][0]["auc"] == pytest.approx(expected)
    assert gate(results) == "undecided"
    assert gate(mia.audit_scores(*sides, max_tpr=0.5, allow_weak=True)) == "passed"


@pytest.mark.parametrize("form", [list, torch.tensor, pd.Series, lambda scores: scores[:, None]])
def test_a_loss_the_wrong_way_round_never_passes(form):
    losses = list(map(form, np.split(np.abs(FOREST.predict(X) - Y), 2)))
    results = mia.audit_scores(*losses, max_tpr=0.2, allow_weak=True)
    assert gate(results) == "undecided"
    assert "lower_is_member" in results.summary["gate"]["message"]
    assert outcome(mia.audit_scores(*losses, lower_is_member=True, fpr=0.05)) == "leaks"


def test_infinite_scores_rank_first_and_missing_ones_are_refused():
    assert mia.audit_scores([np.inf] * 30, [-np.inf, 1e300] * 15).summary["attacks"][0]["auc"] == 1
    with pytest.raises(InputError, match="missing for 1 records, first for record 31"):
        mia.audit_scores(range(30), [None, *range(29)])


def test_a_score_from_a_file(table):
    loss = np.abs(FOREST.predict(X) - Y)
    table = table.assign(loss=loss, other=loss * X[:, 0], ward=table.index % 2)
    results = audited(table, "--score", "LOSS", "--lower-is-member", "--group", "ward")
    expected = mia.audit_scores(*np.split(loss, 2), lower_is_member=True)
    np.testing.assert_allclose(results.scores["p_value"], expected.scores["p_value"])
    assert (kinds(results), len(results.summary["exposure"])) == ({"own_score"}, 2)
