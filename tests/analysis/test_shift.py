"""A shift is found only where there is one, and then with its column and its remedy."""

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, halves, kinds, message, outcome
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import mia
from mia.adapters.precision import at_common_precision
from mia.audits.files import Layout
from mia.data.io.table_file import TableFile

RECORDS = blobs(2000)
X, Y, MEMBER = RECORDS.features, RECORDS.labels, RECORDS.ids < 1000
TABLE = pd.DataFrame(X).add_prefix("x")
QUICK = {"attacks": "marginal"}


def by_the_first_columns(batch):
    return np.asarray(pd.DataFrame(batch).iloc[:, :3], float) * 0.9


def test_predicted_classes_are_no_shift():
    labels = np.random.default_rng(0).random(2000) < 0.2
    model = RandomForestClassifier(10, random_state=0).fit(X[MEMBER], labels[MEMBER])
    assert model.predict(X[MEMBER]).mean() > 3 * model.predict(X[~MEMBER]).mean()
    assert kinds(mia.audit(model, X[MEMBER], X[~MEMBER], **QUICK)) == {"no_labels"}


@pytest.mark.parametrize("kind", [np.float32, np.float16])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_another_precision_is_no_shift(kind, form):
    features = (X * 2).round() / 10 + 0.03
    sides = (form(features[MEMBER].astype(kind)), Y[MEMBER]), (form(features[~MEMBER]), Y[~MEMBER])
    assert "shift" not in kinds(mia.audit(by_the_first_columns, *sides, **QUICK))


@pytest.mark.parametrize("stored", [np.float32, lambda values: values.astype("f4").astype(str)])
def test_outputs_of_another_precision_keep_their_ties(stored):
    votes = np.random.default_rng(0).integers(31, size=(2000, 1)) / 30
    mixed = np.r_[stored(votes[MEMBER]).astype(float), votes[~MEMBER]]
    assert len(np.unique(mixed)) > 40
    assert len(np.unique(at_common_precision(mixed, MEMBER))) == 31


def test_members_round_answers_do_not_round_the_others():
    answers = np.where(MEMBER, np.round(X[:, 0] % 1, 1), 1 - 1e-9 * X[:, 0] ** 2)
    assert np.array_equal(at_common_precision(answers, MEMBER), answers)


def test_every_copy_of_the_outputs_is_left_out(tmp_path):
    model = RandomForestClassifier(40, random_state=0).fit(X[MEMBER], Y[MEMBER])
    answers, names = model.predict_proba(X), np.array(["a", "b", "c"])
    top = np.sort(answers, axis=1)
    copies = {
        "predicted": names[answers.argmax(axis=1)],
        "ties otherwise": names[2 - answers[:, ::-1].argmax(axis=1)],
        "is b": answers.argmax(axis=1) == 1,
        "correct": np.where(answers.argmax(axis=1) == Y, "right", "wrong"),
        "risk": pd.cut(answers[:, 2], [-1, 0.2, 0.6, 1], labels=["low", "some", "high"]),
        "entropy": special.entr(answers).sum(axis=1),
        "margin": top[:, 2] - top[:, 1],
        "confidence": top[:, 2].round(1),
    }
    own = {"sex": np.where(X[:, 5] > 0, "f", "m"), "telling": X[:, 0] > 0.5, "rare": X[:, 1] > 3.5}
    saved = pd.DataFrame(answers, columns=names).add_prefix("p_")
    TABLE.assign(**own, **copies, y=names[Y], m=MEMBER).join(saved).to_csv(tmp_path / "t.csv")
    layout = Layout(label=["y"], probabilities=["p_*"])
    subject = layout.of_members(TableFile(path=tmp_path / "t.csv"), "m")
    assert list(subject.records.features) == [*TABLE, *own]
    handed_through = halves(TABLE.join(saved), Y)
    results = mia.audit(lambda batch: batch[list(saved)], **handed_through, **QUICK)
    assert (outcome(results), kinds(results)) == ("leaks", {"coarse", "no_weights"})


def test_copies_that_a_pipeline_ignores_are_no_features():
    labels = np.random.default_rng(0).random(2000) < 0.2
    steps = make_column_transformer(("passthrough", list(TABLE))), RandomForestClassifier(10)
    model = make_pipeline(*steps).fit(TABLE[MEMBER], labels[MEMBER])
    table = TABLE.assign(predicted=model.predict(TABLE), p=model.predict_proba(TABLE)[:, 1])
    results = mia.audit(model, **halves(table, labels), **QUICK)
    assert (outcome(results), kinds(results)) == ("leaks", set())


def test_logits_that_are_handed_through_are_no_features():
    assert kinds(mia.audit(np.asarray, **halves(X[:, :3], Y), **QUICK)) == {
        "no_features",
        "no_weights",
    }


@pytest.mark.parametrize(
    ("table", "named"),
    [
        (TABLE.assign(x4=X[:, 4] + 0.5 * MEMBER), "the column 'x4'"),
        (X + 0.5 * np.outer(MEMBER, np.eye(6)[4]), "the column 4 (counting from 0)"),
        (TABLE.assign(site=np.where(X[:, 5] > MEMBER, "a", "b"), x5=0), "the column 'site'"),
        (TABLE.assign(x3=np.where(MEMBER & (X[:, 4] > 1), np.nan, X[:, 3]), x4=0), "column 'x3'"),
        (TABLE.assign(x4=np.where(MEMBER, abs(X[:, 4]) * np.sign(X[:, 5]), X[:, 4])), "'x4'"),
    ],
    ids=["number", "array", "text", "gaps", "two together"],
)
def test_a_true_shift_names_its_column(table, named):
    text = message(mia.audit(by_the_first_columns, **halves(table, Y), **QUICK), "shift")
    assert named in text
    assert "held out at random" in text


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_oversampled_members_get_their_remedy_and_it_works(jitter):
    rng, labels = np.random.default_rng(0), Y == 0

    def oversampled(features, labels):
        rows = np.r_[: len(labels), np.flatnonzero(labels).repeat(2)]
        return features[rows] + rng.normal(0, jitter, (len(rows), 6)), labels[rows]

    def train(*data):
        return LogisticRegression().fit(*oversampled(*data))

    sides = halves(X, labels)
    model = train(*sides["members"])
    wrong = mia.audit(model, oversampled(*sides["members"]), sides["nonmembers"], **QUICK)
    assert "pass the original rows as members, and resample inside `train`" in message(
        wrong, "shift"
    )
    assert not kinds(mia.audit(model, **sides, train=train, attacks="base", n_shadows=2))


def test_large_values_are_not_taken_for_half_precision():
    prices = np.random.default_rng(0).uniform(7e4, 5e5, len(MEMBER))
    prices[np.flatnonzero(MEMBER)[0]], prices[np.flatnonzero(~MEMBER)[0]] = 62340, 51234.5
    assert np.array_equal(at_common_precision(prices, MEMBER), prices)
    single = prices.astype(np.float32).astype(float)
    assert np.array_equal(at_common_precision(np.where(MEMBER, single, prices), MEMBER), single)
