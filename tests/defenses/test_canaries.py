"""Canaries in experiments, and an owner's test of a claimed epsilon."""

import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    ONE_THREAD,
    Kernel,
    assert_typed,
    blobs,
    kinds,
    loans,
    names,
    outcome,
    run,
    run_py,
)
from image_files import patterns, write_folder
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tiny_language import network, sentences, tokenizer, tuned

import mia
from mia.attacks.lira import Lira
from mia.attacks.loss import Loss
from mia.data.canaries import CanarySplit
from mia.data.modalities.texts import Text, Texts
from mia.data.records import Records
from mia.data.sources.image_folder import ImageFolder
from mia.defenses.dp_sgd import DpSgd
from mia.errors import InputError
from mia.models.mlp import Mlp
from mia.report.results import Results
from mia.report.setup import setup_of

KINDS = ["crafted", "outliers", "mislabelled"]
TABLE = loans(600).astype({"age": float, "city": "category"})
CHATS = Texts.of(map(Text.pair, sentences(600), sentences(600, 1)))
DATA = {
    "matrix": blobs(600),
    "frame": Records.from_labels(TABLE.iloc[:, :3].assign(debt=np.arange(600.0)), TABLE["default"]),
    "images": Records.from_labels(*patterns(600)),
    "texts": Records.from_labels(CHATS, np.arange(600) % 2),
}


def planted(split):
    return Records.concatenate([split.member, split.nonmember, split.calibration, split.public])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", DATA)
def test_canaries_are_new_and_distinct_and_about_half_are_trained_on(name, kind):
    records = DATA[name]
    split = CanarySplit(kind=kind, count=160).apply(records, 0)
    hashes, trained = planted(split).row_hashes(), split.training.row_hashes()
    assert len(np.unique(hashes)) == len(hashes) == 240
    assert not np.isin(hashes, records.row_hashes()).any()
    assert 60 < len(split.member) < 100
    assert len(split.member) + len(split.nonmember) == 160
    assert np.isin(hashes, trained).tolist() == [row < len(split.member) for row in range(240)]
    assert len(trained) == 180 + len(split.member)


def test_each_kind_is_what_it_says():
    frame, wide = DATA["frame"], blobs(600, width=40)
    odd = planted(CanarySplit(kind="outliers", count=160).apply(frame, 0)).features
    assert all(odd[name].isin(frame.features[name]).all() for name in odd)
    wrong = planted(CanarySplit(kind="mislabelled", count=160).apply(wide, 0))
    rows = (wrong.features[:, None] == wide.features).all(axis=2).argmax(axis=1)
    assert np.array_equal(wrong.features, wide.features[rows])
    assert (wrong.labels != wide.labels[rows]).all()
    flat = wide.features[:, :4] @ np.random.default_rng(0).normal(size=(4, 40))
    crafted = planted(CanarySplit(count=60).apply(wide.with_features(flat), 0))
    near, far = ((each - flat.mean(axis=0)) / flat.std(axis=0) for each in (flat, crafted.features))
    overlaps, same = np.abs(np.corrcoef(far)), crafted.labels[:, None] == crafted.labels
    assert np.median(overlaps[same]) < 0.5 * np.median(overlaps[~same])
    assert np.abs(far @ near.T).mean() < 0.1 * np.abs(near @ near.T).mean()


@dataclass(frozen=True)
class Noting:
    seen: list = field(default_factory=list)

    def fit(self, records, seed):
        self.seen.append(set(records.row_hashes()))
        return Kernel().fit(records, seed)


def test_shadows_train_on_the_real_members_too_and_utility_is_of_real_records(tmp_path):
    target, split = Noting(), CanarySplit(count=100)
    results = run(tmp_path, target=target, split=split, attacks=[Lira(n_shadows=3)])
    real = split.apply(blobs(), 0).real
    assert [len(each - set(real.member.row_hashes())) for each in target.seen[1:]] == [49] * 3
    assert all(each > set(real.member.row_hashes()) for each in target.seen)
    model = Kernel().fit(split.apply(blobs(), 0).training, 0)
    right = model.logits(real.nonmember).argmax(axis=1) == real.nonmember.labels
    assert results.summary["target"]["test_accuracy"] == pytest.approx(right.mean())
    assert names(results) == ["loss", "lira"]
    assert [setup_of(results.summary, at).get("attack.n_shadows") for at in (0, 1)] == [None, 3]
    assert_typed(results)


@pytest.mark.slow
def test_dp_sgd_keeps_its_claim_and_the_same_network_without_it_does_not(tmp_path):
    settings = {
        "records": blobs(600, width=60),
        "target": Mlp(hidden=[64], epochs=15, learning_rate=0.02, hardware=ONE_THREAD),
        "attacks": [Loss()],
    }
    kept = run(tmp_path, split=CanarySplit(count=400), defense=DpSgd(epsilon=1), **settings)
    broken = run(tmp_path, split=CanarySplit(count=400, claimed_epsilon=1), **settings)
    assert [each.summary["canaries"]["claimed_epsilon"] for each in (kept, broken)] == [1, 1]
    assert (kept.refutes_claim, broken.refutes_claim) == (False, True)
    assert "neither refutes the claim of 1 nor proves it" in kept.to_html()
    assert "May it ship? No<" in broken.to_html()


@pytest.mark.slow
@pytest.mark.parametrize("sweep", [[], ["-m"]])
def test_a_refuted_claim_is_saved_and_ends_the_command_with_1(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["split=canary", "split.count=200", "target=random_forest", "attack=loss"]
    assert run_py(*sweep, *options, "split.claimed_epsilon=9").exit_code == 0
    result = run_py(*sweep, *options, "split.claimed_epsilon=1")
    assert (result.exit_code, "refutes the claim of 1" in result.output) == (1, True)
    last = max(tmp_path.rglob("results.json"))
    assert json.loads(last.read_text())["epsilon"]["lower_bound"] > 1
    assert "epsilon_refuted" in kinds(Results.load(last.parent))
    assert not list(tmp_path.rglob("error.txt"))


def test_image_files_are_read_into_memory(tmp_path):
    records = ImageFolder(path=write_folder(tmp_path, *patterns(120))).load(tmp_path)
    training = CanarySplit(count=60).apply(records, 0).training
    assert training.features.shape[1:] == (16, 16, 3)


def test_what_cannot_have_canaries_is_refused(tmp_path):
    with pytest.raises(InputError, match="only 160 distinct mislabelled canaries"):
        run(tmp_path, split=CanarySplit(kind="mislabelled", count=1000))
    with pytest.raises(InputError, match="no person or group"):
        run(tmp_path, split=CanarySplit(), groups="city")
    records = blobs().features, blobs().labels
    with pytest.raises(InputError, match="epsilon=-1 is not possible"):
        mia.audit_epsilon(pytest.fail, records, epsilon=-1)
    with pytest.raises(InputError, match="with their labels"):
        mia.audit_epsilon(pytest.fail, records[0], epsilon=1)
    dated = pd.DataFrame({"day": pd.date_range("2020", periods=400), "sum": np.arange(400.0)})
    with pytest.raises(InputError, match=r"'day' can take only values .* kind=.outliers"):
        mia.audit_epsilon(pytest.fail, (dated, records[1]), epsilon=1)
    with pytest.raises(InputError, match="not a trained model"):
        mia.audit_epsilon(LogisticRegression(), records, epsilon=1)


def private_logistic_regression(X, y, bug=None):
    """One full-batch step of DP-SGD, with the noise for an epsilon of 1."""
    errors = np.eye(5)[y] - 0.2
    lengths = np.linalg.norm(X, axis=1) * np.linalg.norm(errors, axis=1)
    clipped = errors if bug == "no clipping" else errors / np.maximum(lengths, 1)[:, None]
    spread = 3.74 * {"no noise": 0, "divided noise": 1 / len(X)}.get(bug, 1)
    weights = X.T @ clipped + np.random.default_rng(0).normal(0, spread, (X.shape[1], 5))
    return lambda batch: batch @ weights / 100


@pytest.mark.slow
@pytest.mark.parametrize("bug", [None, "no noise", "divided noise", "no clipping"])
def test_planted_bugs_are_caught_in_one_run(bug):
    calls, records = [], blobs(300, 5, width=200)

    def train(X, y):
        calls.append(len(X))
        return private_logistic_regression(X, y, bug)

    results = mia.audit_epsilon(
        train, (records.features, records.labels), epsilon=1, n_canaries=400
    )
    assert results.refutes_claim == bool(bug)
    assert calls == [300 + results.summary["records"]["member"]]
    assert_typed(results)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_an_owners_frame_with_text_labels(kind):
    table = loans(800).dropna()

    def train(X, y):
        assert isinstance(X, pd.DataFrame)
        assert (X["age"].dtype == table["age"].dtype) == (kind != "crafted")
        encoder = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
        return make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(X, y)

    records = table.iloc[:, :3], table["default"]
    count = None if kind == "mislabelled" else 300
    results = mia.audit_epsilon(train, records, epsilon=0.2, kind=kind, n_canaries=count)
    assert (results.refutes_claim, outcome(results)) == (True, "leaks")
    assert f"kind=&#39;{kind}&#39;" in results.to_html()


@pytest.mark.slow
def test_an_owners_regression_and_image_network():
    X = blobs().features
    fit = lambda X, y: DecisionTreeRegressor().fit(X, y)  # noqa: E731
    assert mia.audit_epsilon(fit, (X, X[:, 0]), epsilon=1, n_canaries=200).refutes_claim

    def train(X, y):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(768, 3))
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(150):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(X), y).backward()
            optimizer.step()
        return model

    pixels, labels = map(torch.from_numpy, patterns(100))
    records = pixels.permute(0, 3, 1, 2) / 255 - 0.5, labels
    assert mia.audit_epsilon(train, records, epsilon=1, n_canaries=200).refutes_claim


@pytest.mark.slow
def test_an_owners_language_model():
    base = network()
    options = {"epsilon": 0.5, "n_canaries": 200, "tokenizer": tokenizer(), "base": base}
    assert mia.audit_epsilon(
        lambda texts: tuned(base, texts), sentences(100), **options
    ).refutes_claim


def test_a_model_that_is_asked_wrongly_is_pointed_out():
    def train(X, y):
        return lambda batch: np.sin(1e3 * batch[:, 3:])

    results = mia.audit_epsilon(
        train, (blobs().features, blobs().labels), epsilon=0, n_canaries=100
    )
    assert "unrelated" in kinds(results)
    assert not results.refutes_claim
