"""Attacks on models that answer with labels, or coarsely."""

import datetime
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from helpers import ONE_THREAD, blobs, halves, kinds, names, run, run_py
from hypothesis import given
from hypothesis import strategies as st
from image_files import patterns, write_folder
from scipy import sparse, special, stats
from sklearn.linear_model import LogisticRegression
from tiny_language import sentences

import mia
from mia.attacks.boundary import Boundary
from mia.attacks.surrogate import Surrogate
from mia.data.modalities.texts import Texts
from mia.data.noise import Noise, fields_of
from mia.data.records import Records
from mia.data.sources.image_folder import ImageFolder
from mia.data.sources.shokri import Location
from mia.data.split import RandomSplit
from mia.defenses.applying import DefendedModel, defend
from mia.defenses.label_only import LabelOnly
from mia.defenses.rounding import Round
from mia.errors import InputError
from mia.lab.lab import Lab
from mia.models.mlp import Mlp
from mia.report.results import Results

pytestmark = pytest.mark.usefixtures("rough_fits")
WIDE = blobs(900, 8, width=60)
X, Y = WIDE.features, WIDE.labels


def aucs(results):
    return {row["name"]: row["auc"] for row in results.summary["attacks"]}


@dataclass(frozen=True)
class Linear:
    asked: list = field(default_factory=list)
    trains: bool = True

    def fit(self, records, seed):
        records = records if self.trains else blobs(len(records), 8, 60, seed=1)
        return Asked(LogisticRegression().fit(records.features, records.labels), self.asked)


@dataclass(frozen=True)
class Asked:
    model: LogisticRegression
    asked: list

    def logits(self, records):
        self.asked.append(len(records))
        return self.model.decision_function(records.features)


def test_votes_on_a_linear_model_are_what_the_normal_distribution_predicts():
    records = Records.from_labels(
        np.random.default_rng(0).normal(size=(2000, 100)), np.arange(2000) % 2
    )
    own = records.take(slice(30))
    votes = Noise(records, 0.5, 2000, 0).votes(lambda r: r.features.sum(1)[:, None] * [-1, 1], own)
    spread = np.sqrt(50 + (own.features**2).sum(axis=1) / 4)
    expected = stats.norm.cdf(own.features.sum(axis=1) / 2 / spread)
    np.testing.assert_allclose(votes[:, 1] / 2000, expected, atol=0.04)


@given(st.integers(2, 6), st.floats(0, 1), st.booleans())
def test_copies_are_valid_records(n_categories, level, as_frame):
    rng = np.random.default_rng(0)
    one_hot = np.eye(n_categories)[rng.integers(n_categories, size=80)]
    table = np.c_[rng.integers(5, 9, 80), one_hot, rng.integers(2, size=80), rng.random(80)]
    assert fields_of(table).tolist() == [0, *[1] * n_categories, 2, 3]
    records = Records.from_labels(pd.DataFrame(table) if as_frame else table, np.arange(80) % 2)
    copies = np.asarray(Noise(records, level, 80, 0).mixed(records.features, np.arange(80)))
    assert (copies[:, 1:-2].sum(axis=1) == 1).all()
    assert all(np.isin(new, old).all() for new, old in zip(copies.T, table.T, strict=True))
    assert (copies[:, -1] != table[:, -1]).mean() == pytest.approx(level, abs=0.2)


def test_copies_of_images_and_texts(tmp_path):
    files = ImageFolder(path=write_folder(tmp_path, *patterns(30))).load(tmp_path)
    brightest = lambda batch: batch.features.mean(axis=(1, 2))  # noqa: E731
    own = brightest(files.with_features(files.features.pixels())).argmax(axis=1)
    assert np.array_equal(Noise(files, 0, 5, 0).votes(brightest, files), 5 * np.eye(3)[own])
    assert len(np.unique(Noise(files, 1, 5, 0).votes(brightest, files), axis=0)) == 1
    texts = Records.from_labels(Texts.of(sentences(50)), np.arange(50) % 2)
    copies = Noise(texts, 0.3, 50, 0).mixed(texts.features, np.arange(50))
    old, new = (np.array(" ".join(each.strings).split()) for each in (texts.features, copies))
    assert (old != new).mean() == pytest.approx(0.3, abs=0.07)


@pytest.mark.slow
def test_it_finds_far_more_than_one_label_does_on_location(tmp_path, real_data):
    records, attacks = Location().load(real_data), [Surrogate(), Boundary(budget=100)]
    options = {"target": Linear(), "split": RandomSplit(subset=2500), "defense": LabelOnly()}
    found = aucs(run(tmp_path, records, attacks=attacks, **options))
    assert found["boundary"] > found["surrogate"] + 0.07


def test_it_keeps_to_its_budget(tmp_path):
    target = Linear()
    results = run(
        tmp_path, WIDE, target=target, attacks=[Boundary(budget=200)], defense=LabelOnly()
    )
    reported = results.summary["attacks"][0]["new_queries"]
    assert 0.9 * 200 * 900 < reported < 200 * 900
    assert reported == pytest.approx(sum(target.asked), abs=15 * 900)  # the records themselves too
    assert "no_boundary" not in kinds(results)
    assert "no_boundary" in kinds(run(tmp_path, defense=LabelOnly()))


@pytest.mark.slow
def test_nothing_is_found_in_a_model_that_never_saw_the_members(tmp_path):
    attack = Boundary(budget=30, n_shadows=2)
    results = run(
        tmp_path, WIDE, target=Linear(trains=False), attacks=[attack], defense=LabelOnly()
    )
    assert aucs(results)["boundary"] == pytest.approx(0.5, abs=0.08)
    assert results.summary["verdict"]["outcome"] == "none_found"


def test_votes_are_on_the_defended_answers_and_no_copy_is_stored(tmp_path):
    lab, records = Lab(tmp_path), blobs(100, 6)
    model, noise = (
        lab.fit("", Mlp(hidden=[4], epochs=1, hardware=ONE_THREAD), records, 0),
        Noise(records, 0.5, 9, 0),
    )
    [rounded] = defend(lab, Round(decimals=1), [DefendedModel("", model, None, None, 0)])
    plain = model.recipe.load(model.entry.folder).logits
    ties = noise.votes(lambda batch: special.softmax(plain(batch), axis=1).round(1), records)
    assert np.array_equal(rounded.votes(records, noise), ties)
    assert not list(tmp_path.rglob("outputs.npy"))
    assert not np.array_equal(model.votes(records, noise), ties)
    assert len(list(tmp_path.rglob("outputs.npy"))) == 1


@pytest.mark.slow
def test_it_is_the_default_behind_a_coarse_defense(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = [
        "defense=label_only",
        "target=random_forest",
        "split.subset=300",
        "hydra.run.dir=out",
    ]
    for chosen, name in [("attack.budget=30", "boundary"), ("attack=marginal", "marginal")]:
        assert run_py(*options, chosen).exit_code == 0
        assert names(Results.load("out")) == [name]


MESSY = pd.DataFrame(
    {
        "code": 10**9 + np.arange(120) % 7,  # alike in float32
        "rate": np.arange(120) % 11 / 10,
        "town": [" Oslo", "oslo ", "Bern", None] * 30,
        "day": [datetime.date(2020, 1, 1 + day % 9) for day in range(120)],
        "flag": np.arange(120) % 5 == 0,
    }
)
NUMBERS = np.random.default_rng(0).integers(9, size=(120, 4))


@pytest.mark.parametrize(
    "table",
    [
        MESSY,
        MESSY.astype({"town": "category", "code": "Int64"}),
        MESSY.to_numpy(),
        pl.from_pandas(MESSY),
        pa.Table.from_pandas(MESSY),
        NUMBERS,
        NUMBERS / 10,
        sparse.csr_matrix(NUMBERS),
        torch.from_numpy(NUMBERS),
    ],
    ids=lambda table: type(table).__module__,
)
def test_the_model_gets_its_owners_types_and_only_values_that_occur(table):
    def as_frame(batch):
        for way in ("to_pandas", "toarray", "numpy"):
            batch = getattr(batch, way, lambda own=batch: own)()
        return pd.DataFrame(batch)

    class Voting:
        def score(self, attacker):
            attacker.target.votes(attacker.candidates, Noise(attacker.public, 0.5, 3, 0))
            return np.zeros(len(attacker.candidates))

    def model(batch):
        assert type(batch) is type(table)
        seen.append(as_frame(batch))
        return np.arange(batch.shape[0]) * 0

    seen, labels, whole = [], np.arange(60) % 3, as_frame(table)
    mia.audit(model, (table[:60], labels), (table[60:], labels), attacks=[Voting()])
    assert len(seen[-1]) == 3 * 90
    assert seen[-1].dtypes.equals(whole.dtypes)
    assert all(set(map(str, seen[-1][name])) <= set(map(str, whole[name])) for name in whole)
    assert len(pd.concat([whole, seen[-1]]).drop_duplicates()) > 135


def labelling(X, y):
    model = LogisticRegression().fit(X[:, :3], y)
    return lambda batch: model.predict(batch[:, :3])


@pytest.mark.slow
def test_labels_pass_the_gate_only_as_an_api_that_was_probed_in_full(monkeypatch):
    monkeypatch.setitem(mia.attacks.boundary._USUAL_QUERIES, "tables", 40)
    monkeypatch.setattr("mia.attacks.surrogate.neighbours._MAX_TREE_OUTPUTS", 0)
    X, y = blobs(600).features, blobs(600).labels
    full = {"train": labelling, "release": "api", "n_shadows": 4, "fpr": 0.05, "max_tpr": 0.3}

    def audit(**changes):
        results = mia.audit(labelling(X[:300], y[:300]), **halves(X, y), **full | changes)
        return results.summary["gate"], names(results)

    gate, ran = audit()
    assert (gate["outcome"], ran[-1]) == ("passed", "boundary")
    assert "only labels, for up to 40 queries a record" in gate["message"]
    for less in (
        {"release": "weights"},
        {"train": None, "n_shadows": None},
        {"attacks": ["learned", Boundary(budget=30, n_shadows=4)]},
        {"n_shadows": 2},
        {"time_budget": 0.01},
    ):
        gate, _ = audit(**less)
        assert gate["outcome"] == "undecided"
        assert "sees only the predicted class" in gate["message"]
    assert "Asking 40 queries a record would not fit the time budget" in gate["message"]


@pytest.mark.slow
def test_an_api_is_hardened_with_labels_as_its_answers(monkeypatch):
    monkeypatch.setitem(mia.attacks.boundary._USUAL_QUERIES, "tables", 30)
    monkeypatch.setattr("mia.attacks.surrogate.neighbours._MAX_TREE_OUTPUTS", 0)
    X, y = blobs(800).features, blobs(800).labels
    hardened = mia.harden(
        LogisticRegression().fit(X[:300], y[:300]),
        **halves(X, y, 300),
        train=lambda X, y, answers: labelling(X, y),
        space={"answers": ["labels"]},
        release="api",
        fpr=0.05,
        max_tpr=0.3,
        n_trials=2,
    )
    assert (hardened.passed, names(hardened.results)[-1]) == (True, "boundary")


def test_what_cannot_be_probed_says_so():
    words = np.array([{"length": row % 9} for row in range(200)])
    model, labels = lambda batch: [each["length"] % 3 for each in batch], np.arange(200) % 3
    results = mia.audit(model, **halves(words, labels))
    assert {"no_boundary", "classes_only"} <= kinds(results)
    with pytest.raises(InputError, match="one class a record"):
        mia.audit(lambda batch: batch[:, 0], **halves(X, X[:, 1]), attacks="boundary")
