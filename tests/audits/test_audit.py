"""`mia.audit` and `mia.infer` on the models and data that people bring."""

import copy
import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from helpers import blobs, halves, kinds, loans, names, outcome
from image_files import patterns
from scipy import sparse, special
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from torch.utils.data import DataLoader, Dataset, TensorDataset

import mia
from mia.adapters.inputs import Inputs
from mia.adapters.predictions import predictions_of
from mia.attacks.surrogate import gaussian_process
from mia.errors import InputError
from mia.report.results import Results

RECORDS = blobs(600, n_classes=5)
X, Y = RECORDS.features, RECORDS.labels
SIDES = {"members": (X[:300], Y[:300]), "nonmembers": (X[300:], Y[300:])}
QUICK = {"attacks": ["marginal"]}
USUAL_FIT = gaussian_process._QUICK_FIT


def forest(n_trees=20):
    return RandomForestClassifier(n_trees, random_state=0)


FOREST = forest().fit(*SIDES["members"])


@pytest.mark.slow
def test_a_forest_leaks_and_is_left_as_it_was(tmp_path):
    before = pickle.dumps(FOREST)
    results = mia.audit(FOREST, **SIDES, max_tpr=0.05, fpr=[0.02])
    assert pickle.dumps(FOREST) == before
    assert not (tmp_path / "home").exists() or not list((tmp_path / "home").rglob("mia-lab"))
    summary = results.to_dict()
    assert names(results) == ["marginal", "surrogate", "stored", "learned", "combined"]
    assert (summary["models_trained"], kinds(results)) == (16, set())
    assert (outcome(results), summary["gate"]["outcome"]) == ("leaks", "exceeded")
    assert summary["target"]["test_accuracy"] == FOREST.score(*SIDES["nonmembers"])
    assert summary["epsilon"]["lower_bound"] > 2
    results.save(tmp_path / "out")
    assert Results.load(tmp_path / "out").scores.equals(results.scores)


def test_every_record_is_ranked_against_its_own_fold_alone():
    scores = mia.audit(FOREST, **SIDES, attacks="contrast").scores
    assert scores["record"].tolist() == list(range(600))
    assert scores.groupby(["role", "fold"]).size().tolist() == [150] * 4
    for _, fold in scores.groupby("fold"):
        others = fold[fold["role"] == "nonmember"]
        for row in fold.itertuples():
            reference = others.loc[others["record"] != row.record, "score"]
            assert row.p_value == (1 + (reference >= row.score).sum()) / (1 + len(reference))


def test_an_attack_never_knows_the_non_members_that_it_is_judged_on():
    class Peek:
        def score(self, attacker):
            known = {row.tobytes() for row in attacker.public.features}
            assert not known & {row.tobytes() for row in attacker.candidates.features}
            assert known <= {row.tobytes() for row in X[300:].astype(np.float32)}
            return np.diff(attacker.candidates.ids, prepend=0)  # the gaps that the public left

    [row] = mia.audit(FOREST, **SIDES, attacks=[Peek()]).summary["attacks"]
    assert row["auc"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    "name",
    [
        "quantile",
        "gaussian",
        "lira",
        "lira_offline",
        "rmia",
        "base",
        "entropy",
        "classifier",
        "correctness",
    ],
)
@pytest.mark.slow
def test_attacks_by_name(name):
    results = mia.audit(FOREST, **SIDES, attacks=[name.upper()], n_shadows=4)
    assert results.summary["attacks"][0]["auc"] > 0.75


def frames():
    table = loans(500)
    table["city"] = table["city"].fillna("none")
    return table.drop(columns="default"), table["default"]


def pipeline():
    columns = (
        (OneHotEncoder(handle_unknown="ignore"), ["city"]),
        (SimpleImputer(), ["age", "income"]),
    )
    return make_pipeline(make_column_transformer(*columns), forest())


@pytest.mark.parametrize("library", ["pipeline", "catboost", "lightgbm", "xgboost"])
@pytest.mark.slow
def test_frames_with_text_and_gaps_get_shadows(library, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    features, labels = frames()
    model, options = pipeline(), {}
    if library == "catboost":
        model = catboost.CatBoostClassifier(
            40, learning_rate=0.9, verbose=0, allow_writing_files=False, thread_count=1
        )
        options = {"cat_features": ["city"]}
    elif library == "lightgbm":
        model = lightgbm.LGBMClassifier(min_child_samples=2, verbose=-1, n_jobs=1)
    elif library == "xgboost":
        model = xgboost.XGBClassifier(enable_categorical=True, min_child_weight=0, n_jobs=1)
        labels = labels == "yes"
    sides = halves(features, labels)
    if library in ("lightgbm", "xgboost"):
        sides = {name: (x.astype({"city": "category"}), y) for name, (x, y) in sides.items()}
    model.fit(*sides["members"], **options)
    other = sides["nonmembers"]
    sides["nonmembers"] = other[0].iloc[:, ::-1], other[1]
    results = mia.audit(model, **sides, attacks=["base"], n_shadows=4, groups=["CITY"])
    assert results.summary["target"]["test_accuracy"] == model.score(*other)
    assert results.summary["attacks"][0]["auc"] > 0.6
    assert len(results.summary["attacks"][0]["groups"]) == 4
    assert (capfd.readouterr().out, list(tmp_path.glob("catboost*"))) == ("", [])


def test_logits_are_read_where_probabilities_have_rounded_to_one():
    binary, inputs = Y == 0, Inputs.of(X)
    line = LogisticRegression().fit(X, binary)
    line.coef_ *= 100
    assert (line.predict_proba(X) == 1).any()
    np.testing.assert_array_equal(
        predictions_of(line, inputs).outputs[:, 1], line.decision_function(X)
    )
    native = xgboost.train(
        {"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, binary)
    )
    light = lightgbm.train(
        {"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, binary), 5
    )
    for model, expected in [
        (native, native.predict(xgboost.DMatrix(X))),
        (light, light.predict(X)),
    ]:
        np.testing.assert_allclose(
            special.expit(predictions_of(model, inputs).outputs[:, 1]), expected, 1e-5
        )
    machine = SVC().fit(X, Y)
    np.testing.assert_array_equal(
        predictions_of(machine, inputs).outputs, machine.decision_function(X)
    )


LETTERS = np.array(list("edcba"))


@pytest.mark.parametrize(
    ("model", "labels", "options"),
    [
        (FOREST.predict_proba, Y, {}),
        (FOREST.predict_proba, Y + 1, {}),
        (FOREST.predict_proba, Y.astype(float).tolist(), {}),
        (FOREST.predict_proba, np.eye(5)[Y], {}),
        (FOREST.predict_proba, LETTERS[::-1][Y], {}),
        (FOREST.predict_proba, LETTERS[Y], {"classes": LETTERS}),
        (FOREST, pd.Series(Y.astype(str)), {}),
        (FOREST, Y[:, None], {}),
        (lambda batch: 100 * FOREST.predict_proba(batch), Y, {}),
        (lambda batch: torch.tensor(FOREST.predict_proba(batch)), Y, {}),
    ],
)
def test_each_form_of_labels_and_outputs_gives_one_result(model, labels, options):
    expected = mia.audit(FOREST, **SIDES, **QUICK).scores["score"]
    scores = mia.audit(model, **halves(X, labels), **QUICK, **options).scores["score"]
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_one_output_column_equals_two():
    sides = halves(X, Y == 0)
    model = LogisticRegression().fit(*sides["members"])
    forms = [model, model.decision_function, lambda batch: model.predict_proba(batch)[:, 1:]]
    first, *others = (mia.audit(form, **sides, **QUICK).scores["score"] for form in forms)
    np.testing.assert_allclose(others, [first, first], atol=1e-9)


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_rounded_probabilities_with_zeros_and_ones(decimals):
    results = mia.audit(
        lambda batch: forest(7).fit(*SIDES["members"]).predict_proba(batch).round(decimals),
        **SIDES,
        attacks=["contrast"],
    )
    assert outcome(results) == "leaks"


def test_a_class_with_one_record_on_either_side():
    labels = Y.copy()
    labels[[0, -1]] = 5, 6
    sides = halves(X, labels)
    results = mia.audit(forest().fit(*sides["members"]), **sides, n_shadows=2)
    assert (outcome(results), names(results)[-1]) == ("leaks", "combined")
    assert [row["class"] for row in results.summary["attacks"][0]["classes"][5:]] == ["5", "6"]


def test_a_constant_model():
    results = mia.audit(lambda batch: np.full((len(batch), 5), 0.2), **SIDES)
    assert (outcome(results), results.summary["epsilon"]["lower_bound"]) == ("none_found", 0)
    assert results.summary["attacks"][0]["auc"] == 0.5


def test_without_labels():
    results = mia.audit(FOREST, X[:300], X[300:])
    assert (outcome(results), kinds(results)) == ("leaks", {"no_labels", "no_shadows"})
    assert results.to_dict()["target"]["test_accuracy"] is None


def test_sparse_matrices():
    results = mia.audit(FOREST, **halves(sparse.csr_matrix(X), Y), n_shadows=0)
    assert names(results) == ["marginal", "surrogate", "stored", "combined"]
    assert outcome(results) == "leaks"


@pytest.mark.parametrize(("n_members", "n_others"), [(3000, 200), (60, 3000)])
@pytest.mark.slow
def test_very_unequal_groups(n_members, n_others, monkeypatch):
    # The rough fit's 150 rows would hold about three of 60 members.
    monkeypatch.setattr(gaussian_process, "_QUICK_FIT", USUAL_FIT)
    records = blobs(n_members + n_others, 5)
    members, others = (
        (records.features[rows], records.labels[rows])
        for rows in (slice(n_members), slice(n_members, None))
    )
    leaky = mia.audit(forest().fit(*members), members, others, n_shadows=0, fpr=0.05)
    point = leaky.summary["attacks"][1]["at_fpr"][0]["calibrated"]
    assert point["tpr"] > 0.4
    assert point["precision"] == pytest.approx(point["tpr"] / (point["tpr"] + 0.05), abs=0.01)
    unrelated = blobs(300, 5, seed=1)
    innocent = mia.audit(
        forest().fit(unrelated.features, unrelated.labels), members, others, n_shadows=0
    )
    assert outcome(innocent) == "none_found"


@pytest.mark.slow
def test_the_time_budget_limits_shadows_and_records():
    records = blobs(6000, 5)
    sides = halves(records.features, records.labels)
    results = mia.audit(forest(3).fit(*sides["members"]), **sides, time_budget=1e-3)
    assert kinds(results) == {"sampled", "no_shadows"}
    assert results.scores["record"].nunique() == 5000


def trained_network(inputs, labels):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = torch.nn.Linear(inputs[0].numel(), 64), torch.nn.BatchNorm1d(64), torch.nn.ReLU()
        network = torch.nn.Sequential(
            torch.nn.Flatten(), *layers, torch.nn.Dropout(0.1), torch.nn.Linear(64, 3)
        )
        optimiser = torch.optim.Adam(network.parameters(), 0.01)
        for _ in range(40):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs), labels).backward()
            optimiser.step()
    return network


def test_a_torch_module_on_datasets_of_images():
    pixels, labels = patterns(400)
    images = (torch.tensor(pixels).permute(0, 3, 1, 2) / 255 - 0.5) / 0.2
    sides = halves(images, torch.tensor(np.random.default_rng(0).permutation(labels)))
    network = trained_network(*sides["members"])
    before, state = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    members, others = (TensorDataset(*side) for side in sides.values())
    results = mia.audit(
        network, DataLoader(members, 7, shuffle=True), others, train=trained_network, n_shadows=2
    )
    assert (names(results)[-1], outcome(results), kinds(results)) == ("combined", "leaks", set())
    assert network.training
    assert all(torch.equal(before[name], value) for name, value in network.state_dict().items())
    assert torch.equal(state, torch.get_rng_state())
    inputs = Inputs.of(images)
    torch.testing.assert_close(
        inputs.of_pixels(inputs.features()).batch(np.arange(400)), images, atol=0.011, rtol=0
    )


class Augmented(Dataset):
    def __len__(self):
        return 300

    def __getitem__(self, row):
        return torch.tensor(X[row]) + torch.randn(6), Y[row]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fpr": 1}, "0.01 for 1%"),
        ({"fpr": [5, 1]}, "0.01 for 1%"),
        ({"fpr": "1%"}, "0.01 for 1%"),
        ({"max_tpr": 0.01}, "above the FPR level"),
        ({"max_tpr": 5}, "for 5%, give 0.05"),
        ({"attacks": ["lyra"]}, "no attack 'lyra'. Choose from base"),
        ({"attacks": ["lira"], "n_shadows": 0}, "at least 2 shadows"),
        ({"attacks": ["lira"], "model": FOREST.predict_proba}, "`train` function"),
        ({"members": (X[:0], Y[:0])}, "members is empty"),
        ({"members": (X[:5], Y[:5])}, "5 members"),
        ({"members": (X[:300], Y[:299])}, "300 rows but 299 labels"),
        ({"members": (X[:300, :4], Y[:300])}, "do not match"),
        ({"members": X[:300]}, "labels with both"),
        ({"members": "train.csv"}, "cannot be a str"),
        ({"members": Augmented()}, "evaluation transform"),
        (halves(X[:, :4], Y), "failed on the records .ValueError"),
        (halves(X, LETTERS[Y]), "none of the model's classes"),
        (halves(X, np.where(Y == 0, np.nan, Y)), "label is missing"),
        (halves(X, X > 0), "columns and the model's outputs 5"),
        (halves(X, X > 0) | {"task": "classification"}, "not one-hot"),
        (halves(X, X[:, 0]), "labels are continuous"),
        ({"task": "regression"}, "a model for classification"),
        ({"task": "ranking"}, "no task 'ranking'. Choose from classification"),
        ({"model": lambda batch: special.expit(batch[:, :5])}, "multi-label"),
        ({"model": MLPClassifier()}, "not fitted"),
        ({"model": lambda batch: special.expit(batch[:, 0])}, "stand for 2 classes"),
        ({"model": lambda batch: np.where(batch[:, :5] > 3, np.nan, batch[:, :5])}, "NaN"),
        ({"model": lambda batch: batch[:3]}, "one row each"),
        ({"model": "model.pkl"}, "no model's folder"),
        ({"groups": ["sex"]}, "Only a DataFrame"),
        ({"groups": {"age": (X[:300, 0], X[300:, 0])}}, "put its values into bands"),
        ({"ids": ([1], [2])}, "300 and 300 values"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        mia.audit(**{"model": FOREST} | SIDES | changes)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("swapped", {"members": SIDES["nonmembers"], "nonmembers": SIDES["members"]}),
        ("shift", {"nonmembers": (X[300:] + np.eye(6)[5] * 0.5, Y[300:])}),
        ("shift", {"nonmembers": (X[300:][Y[300:] > 0], Y[300:][Y[300:] > 0])}),
        ("wrong_classes", {"classes": [1, 2, 3, 4, 0]}),
    ],
)
def test_mixed_up_data_gives_no_verdict(kind, changes):
    results = mia.audit(FOREST, **SIDES | changes, **QUICK, max_tpr=0.99)
    assert kind in kinds(results)
    assert (outcome(results), results.summary["gate"]["outcome"]) == ("untrusted", "undecided")


def test_a_shift_that_no_single_column_shows():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1200, 3))
    features[600:, 1] = np.abs(features[600:, 1]) * np.sign(features[600:, 0])
    results = mia.audit(lambda batch: batch[:, 2], **halves(features, features[:, 2] > 0), **QUICK)
    assert kinds(results) == {"shift", "no_weights"}


def test_repeated_rows_and_too_few_records_are_noticed():
    others = np.r_[X[:10], X[300:400]], np.r_[Y[:10], Y[300:400]]
    results = mia.audit(FOREST, SIDES["members"], others, attacks="base", n_shadows=2)
    assert kinds(results) == {"repeated_rows"}
    assert results.summary["attacks"][0]["at_fpr"][0]["calibrated"] is None
    assert "1% needs 198 records" in str(results.summary["findings"])


@pytest.mark.parametrize("n_members", [300, 10])
def test_infer_finds_members_and_holds_its_level(n_members):
    fresh = blobs(500, 5, seed=7)
    unknown = (
        np.r_[X[:n_members], fresh.features[:n_members]],
        np.r_[Y[:n_members], fresh.labels[:n_members]],
    )
    table = mia.infer(FOREST, unknown, nonmembers=SIDES["nonmembers"], fpr=0.05)
    assert table["record"].tolist() == list(range(2 * n_members))
    assert table["member"].equals(table["p_value"] <= 0.05)
    assert table["member"][:n_members].mean() > 0.6
    assert table["member"][n_members:].sum() <= 0.05 * n_members + 3 * (0.1 * n_members) ** 0.5


def test_infer_on_one_record_and_with_too_few_non_members():
    assert len(mia.infer(FOREST, (X[:1], Y[:1]), SIDES["nonmembers"])) == 1
    with pytest.raises(InputError, match="needs 1,998 known non-members"):
        mia.infer(FOREST, SIDES["members"], SIDES["nonmembers"], fpr=0.001)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_rare_values_on_a_small_side_are_no_shift():
    features = np.zeros((5050, 3), np.float32)
    features[:, 0] = np.random.default_rng(0).normal(size=5050)
    features[-1, 1] = 1
    sides = ((features[rows], features[rows, 0] > 0) for rows in (slice(5000), slice(5000, None)))
    assert "shift" not in kinds(mia.audit(lambda batch: batch[:, 0], *sides, **QUICK))


def test_shadows_on_public_records_never_hold_a_folds_own_non_members():
    class Peek:
        def score(self, attacker):
            return -1.0 * attacker.public_shadows(2).trained_on(attacker.candidates).sum(axis=0)

    assert not mia.audit(FOREST, **SIDES, attacks=[Peek()]).scores["score"].any()
