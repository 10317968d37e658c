"""Predictions, frames and boosters as people hold them."""

import csv
import unicodedata
from pathlib import Path

import catboost
import helpers
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from helpers import blobs, halves
from scipy import special
from sklearn.ensemble import RandomForestClassifier

import mia
from mia.adapters.inputs import Inputs
from mia.adapters.predictions import predictions_of
from mia.errors import InputError
from mia.report.results import Results
from mia.tasks.confidence import hinge

RECORDS = blobs(200)
X, Y, MEMBER = RECORDS.features, RECORDS.labels, RECORDS.ids < 120
P = special.softmax(X[:, :3], axis=1)
SAVED = pd.DataFrame(P, columns=["p_0", "p_1", "p_2"]).assign(y=Y)
QUICK = {"attacks": "marginal"}
NAMED, NUMBERED = ("--label", "y", "--probabilities", "p_*"), ("--label", 3, "--probabilities", "*")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return helpers.mia("audit", *arguments, "--attack", "marginal", "--out", "out")


def assert_scores(results):
    np.testing.assert_allclose(results.scores["score"], hinge(np.log(P), Y), atol=1e-9)
    assert (results.scores["role"] == "member").tolist() == MEMBER.tolist()


def assert_command(*arguments):
    assert (result := command(*arguments)).exit_code == 0, result.output
    assert_scores(Results.load("out"))


def as_r_does(table, file, separator):
    body = table.set_axis((table.index + 1).astype(str)).to_csv(
        sep=separator, header=False, quoting=csv.QUOTE_NONNUMERIC
    )
    Path(file).write_text(separator.join(f'"{name}"' for name in table) + "\n" + body)


@pytest.mark.parametrize(
    ("suffix", "write", "options"),
    [
        ("csv", lambda table, file: table.to_csv(file, index=False), NAMED),
        ("csv", lambda table, file: table.to_csv(file, index=False, header=False), NUMBERED),
        ("csv", lambda table, file: pd.DataFrame(table.to_numpy()).to_csv(file), NUMBERED),
        ("txt", lambda table, file: np.savetxt(file, table), NUMBERED),
        ("csv", lambda t, file: np.savetxt(file, t, delimiter=",", header=",".join(t)), NAMED),
        ("txt", lambda table, file: as_r_does(table, file, " "), NAMED),
        ("tsv", lambda table, file: as_r_does(table, file, "\t"), NAMED),
        ("npy", lambda table, file: np.save(file, table.to_numpy()), NUMBERED),
        ("npy", lambda table, file: np.save(file, table.to_records(index=False)), NAMED),
    ],
)
@pytest.mark.slow
def test_a_file_for_each_side(suffix, write, options):
    write(SAVED[MEMBER], f"in.{suffix}")
    write(SAVED[~MEMBER], f"other.{suffix}")
    assert_command(f"in.{suffix}", "--nonmembers", f"other.{suffix}", *options)


def test_two_files_that_differ_in_case_decimal_mark_and_columns():
    SAVED[MEMBER].assign(note="a").to_csv("in.csv", index=False)
    other = SAVED[~MEMBER].rename(columns=str.upper).iloc[:, ::-1].assign(batch=1.5)
    other.to_csv("other.csv", sep=";", decimal=",", index=False)
    assert_command("in.csv", "--nonmembers", "other.csv", *NAMED)


def test_one_column_without_a_header():
    for name, rows in (("new.txt", MEMBER), ("known.txt", ~MEMBER)):
        np.savetxt(name, P[rows, 0])
    options = "--probabilities", "*", "--fpr", 0.1, "--attack", "marginal", "--out", "out"
    assert helpers.mia("infer", "new.txt", "--nonmembers", "known.txt", *options).exit_code == 0
    scores = pd.read_csv("out/decisions.csv")["score"]
    np.testing.assert_allclose(scores, np.abs(special.logit(P[MEMBER, 0])))


@pytest.mark.parametrize("names", [("{}_train", "{}_test"), ("Members_{}", "nonmembers_{}")])
def test_arrays_for_each_side_in_one_file(names):
    sides = zip(names, (MEMBER, ~MEMBER), strict=True)
    np.savez(
        "a.npz",
        **{
            side.format(name): each[rows]
            for side, rows in sides
            for name, each in [("p", P), ("y", Y)]
        },
    )
    assert_command("a.npz", "--label", "y", "--probabilities", "p")


def test_a_matrix_of_one_column_is_the_second_class():
    np.savez("a.npz", p=P[:, :1], y=Y == 0, member=MEMBER)
    np.save("a.npy", np.c_[P[:, 0], Y == 0, MEMBER])
    for options in (
        "a.npz --label y --probabilities p",
        "a.npy --label 1 --member 2 --probabilities 0",
    ):
        assert command(*options.split()).exit_code == 0
        expected = special.logit(P[:, 0]) * np.where(Y == 0, 1, -1)
        np.testing.assert_allclose(Results.load("out").scores["score"], expected)


def test_a_column_of_lists():
    pd.DataFrame({"p": list(P), "y": Y, "Member": MEMBER}).to_parquet("a.parquet")
    assert_command("a.parquet", "--label", "y", "--probabilities", "p")


def test_a_dropped_column_is_taken_out_of_a_pattern():
    SAVED.assign(p_class="a", member=MEMBER).to_csv("a.csv")
    assert_command("a.csv", *NAMED, "--drop", "p_class")


def test_files_that_do_not_go_together_are_refused():
    SAVED.to_csv("a.csv")
    np.savetxt("b.csv", P)
    np.savetxt("c.csv", P[:, :2])
    for options, message in [
        (["a.csv"], "name their column with --member"),
        (["a.csv", "--member", "y", "--nonmembers", "b.csv"], "not both"),
        (["a.csv", "--nonmembers", "b.csv"], "Give both the same"),
        (["b.csv", "--nonmembers", "c.csv"], "Give both the same"),
    ]:
        result = command(*options, *NAMED)
        assert (result.exit_code, message in result.output) == (2, True)


def test_arrays_straight_from_python():
    assert_scores(results := mia.audit(None, **halves(P, Y, 120), **QUICK))
    assert helpers.kinds(results) == {"no_features", "no_weights"}


def test_the_unicode_forms_of_a_label_are_one_class():
    names = np.array(["a", "café", "é"])[Y]
    names = np.where(MEMBER, names, [unicodedata.normalize("NFD", name) for name in names])
    assert len(set(names)) == 5
    assert_scores(mia.audit(None, **halves(P, names, 120), **QUICK, classes=["a", "café", "é"]))
    SAVED.assign(y=names, member=MEMBER).to_csv("a.csv")
    assert_command("a.csv", *NAMED)


@pytest.mark.parametrize("form", [pl.from_pandas, pa.Table.from_pandas])
def test_frames_reach_the_model_and_its_training_in_their_own_type(form):
    table = pd.DataFrame({"x": X[:, 0], "count": pd.array([None, *Y[1:]], "Int8")})
    given, seen = form(table.assign(who=RECORDS.ids // 2)), []

    def model(batch, slope=1.0):
        seen.append((type(batch), batch.schema))
        return np.outer(batch["x"].to_numpy(), [slope, 0, 0.1])

    def train(batch, labels):
        return lambda rows, slope=model(batch).mean(): model(rows, 1 + slope)  # noqa: B008

    options = {"attacks": "base", "n_shadows": 2, "person": "who", "train": train}
    results = mia.audit(model, **halves(given, Y), **options)
    assert all(each == (type(given), given.schema) for each in seen)
    assert (results.summary["people"]["member"], results.summary["models_trained"]) == (50, 2)


def test_a_frames_index_names_the_records():
    table = pd.DataFrame(X, index=[f"r{row}" for row in range(200)])
    model = RandomForestClassifier(3).fit(table[:100], Y[:100])
    assert mia.audit(model, **halves(table, Y), **QUICK).scores["id"].tolist() == list(table.index)
    renumbered = [(part.reset_index(drop=True), y) for part, y in halves(table, Y).values()]
    assert "id" not in mia.audit(model, *renumbered, **QUICK).scores


def test_an_image_folders_paths_name_the_records(tmp_path):
    import torch
    from image_files import patterns, write_folder
    from torchvision import datasets, transforms

    write_folder(tmp_path / "data", *patterns(60))
    root = next(tmp_path.rglob("*.png")).parent.parent
    folder = datasets.ImageFolder(root, transforms.ToTensor())
    order = np.random.default_rng(0).permutation(len(folder)).tolist()
    members = torch.utils.data.Subset(folder, order[:20])
    others = torch.utils.data.DataLoader(folder, 7, sampler=order[20:])
    results = mia.audit(lambda batch: batch.mean((2, 3)) - 1, members, others, **QUICK)
    expected = [folder.samples[row][0] for row in order]
    assert results.scores["id"].tolist() == expected


def logistic(labels, margins):
    probabilities = special.expit(margins)
    return probabilities - labels, probabilities * (1 - probabilities)


def test_a_native_booster_answers_at_its_best_iteration():
    train, held = (xgboost.DMatrix(X[rows], Y[rows] == 0) for rows in (MEMBER, ~MEMBER))
    options = {"evals": [(held, "held")], "early_stopping_rounds": 5, "verbose_eval": False}
    model = xgboost.train({"objective": "binary:logistic", "nthread": 1}, train, 99, **options)
    best = model[: model.best_iteration + 1].predict(xgboost.DMatrix(X), output_margin=True)
    assert model.num_boosted_rounds() == model.best_iteration + 6
    np.testing.assert_allclose(predictions_of(model, Inputs.of(X)).outputs[:, 1], best)


class Logistic:
    def calc_ders_range(self, margins, labels, weights):
        slopes, curvatures = logistic(np.array(labels), np.array(margins))
        return list(zip(-slopes, -curvatures, strict=True))


@pytest.mark.filterwarnings("ignore")
def test_boosters_with_an_objective_of_the_users_own():
    def native(margins, data):
        return logistic(data.get_label(), margins)

    labels, quiet = (Y == 0) * 1, {"verbose": -1, "n_jobs": 1}
    light = lightgbm.LGBMClassifier(objective=logistic, n_estimators=3, **quiet).fit(X, labels)
    booster = lightgbm.train({"objective": native} | quiet, lightgbm.Dataset(X, labels), 3)
    wrapped = xgboost.XGBClassifier(objective=logistic, n_estimators=3, n_jobs=1).fit(X, labels)
    bare = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, labels), 3, obj=native)
    cat = catboost.CatBoostClassifier(
        3, loss_function=Logistic(), eval_metric="Logloss", verbose=0, allow_writing_files=False
    ).fit(X, labels)
    for model, kind, margins in [
        (light, "auto", light.predict(X, raw_score=True)),
        (booster, "auto", booster.predict(X)),
        (wrapped, "auto", wrapped.predict(X, output_margin=True)),
        (bare, "logits", bare.predict(xgboost.DMatrix(X), output_margin=True)),
        (cat, "auto", cat.predict(X, "RawFormulaVal")),
    ]:
        np.testing.assert_allclose(predictions_of(model, Inputs.of(X), kind).outputs[:, 1], margins)
    with pytest.raises(InputError, match='give outputs="logits"'):
        mia.audit(bare, **halves(X, (margins > 0).astype(int)))
