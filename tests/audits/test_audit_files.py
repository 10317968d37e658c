"""`mia audit` and `mia infer`, on files as people save them."""

import gzip
import json
import pickle
import sys
import zipfile
from pathlib import Path

import catboost
import helpers
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import blobs, command, kinds, loans
from skl2onnx import to_onnx
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mia import audit
from mia.audits.files import Layout
from mia.data.io import table_file
from mia.data.io.table_file import TableFile
from mia.data.sources.table import Table
from mia.errors import InputError
from mia.report.results import Results

RECORDS = blobs(500)
FEATURES = pd.DataFrame(RECORDS.features.round(3)).add_prefix("x")
ANIMALS = np.array(["Cat", "Dog", "Elk"])
FOREST = RandomForestClassifier(20, random_state=0).fit(
    FEATURES[:250], ANIMALS[RECORDS.labels[:250]]
)
DATA = FEATURES.assign(y=ANIMALS[RECORDS.labels], in_train=np.repeat([1, 0], 250))
OUTPUTS = pd.DataFrame(FOREST.predict_proba(FEATURES), columns=ANIMALS).add_prefix("p_")
SAVED = pd.concat([DATA, OUTPUTS], axis=1)
COLUMNS = ["--member", "in_train", "--label", "y"]
PREDICTIONS = [*COLUMNS, "--probabilities", "p_*"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SAVED.to_csv("saved.csv", index=False)
    DATA.to_csv("data.csv", index=False)


def mia(*arguments):
    return helpers.mia(*arguments, "--out", "out")


def scores(file, *options):
    result = mia("audit", file, "--attack", "marginal", *options)
    assert result.exit_code == 0, result.output
    return Results.load("out").scores[["record", "role", "score"]]


def assert_as_clean(file, *options):
    pd.testing.assert_frame_equal(
        scores(file, *options), scores("saved.csv", *PREDICTIONS), atol=1e-5
    )


def text(frame=SAVED, **options):
    return frame.to_csv(index=False, **options)


@pytest.mark.parametrize(
    "content",
    [
        text(sep=";", decimal=","),
        text(sep="\t"),
        "\ufeff" + text(lineterminator="\r\n"),
        "Predictions, March\n\n" + text().replace("\n", "\n\n", 5) + "," * 10 + "\n",
        SAVED.to_csv(),
        text().upper(),
        text(SAVED.iloc[:, ::-1]),
        text(SAVED.assign(in_train=np.repeat(["yes", " No"], 250))),
        text(SAVED.assign(in_train=np.repeat(["TRUE", "FALSE"], 250))),
        text(SAVED.assign(in_train=np.repeat(["train", "test"], 250))),
        text(SAVED.assign(in_train=np.repeat([1.0, 0], 250)), sep=";", decimal=","),
        text(SAVED.assign(y=SAVED["y"] + np.repeat(["", "."], 250))),
        text(SAVED.assign(**{name: OUTPUTS[name].map("{:.0%}".format) for name in OUTPUTS})),
        text(
            SAVED.assign(y=RECORDS.labels)
            .rename(columns={"p_Cat": "p_0", "p_Dog": "p_1", "p_Elk": "p_2"})
            .iloc[:, ::-1]
        ),
        text(SAVED.rename(columns={"p_Cat": "p_0", "p_Dog": "p_1", "p_Elk": "p_2"}).iloc[:, ::-1]),
    ],
    ids=lambda content: str(len(content)),
)
@pytest.mark.slow
def test_text_as_people_save_it(content):
    Path("other.csv").write_text(content, newline="")
    assert_as_clean("other.csv", *PREDICTIONS)


@pytest.mark.slow
def test_parquet_workbooks_arrays_and_logits():
    SAVED.assign(in_train=SAVED["in_train"] == 1).to_parquet("a.parquet")
    assert_as_clean(
        "a.parquet", *COLUMNS, "--probabilities", "p_elk,p_cat", "--probabilities", "p_dog"
    )
    with pd.ExcelWriter("a.xlsx") as book:
        SAVED.to_excel(book, sheet_name="Scores", index=False, startrow=2, startcol=1)
        book.sheets["Scores"]["A1"] = "Predictions"
    assert_as_clean("a.xlsx", *PREDICTIONS)
    workbook, clean = (Table(path=f, label="y").load(Path()) for f in ("a.xlsx", "saved.csv"))
    pd.testing.assert_frame_equal(workbook.features, clean.features)
    with pd.ExcelWriter("a.xlsx", mode="a") as book:
        DATA.to_excel(book, sheet_name="Notes")
    assert (
        "Scores, Notes. Choose one, as in --sheet NAME"
        in mia("audit", "a.xlsx", *PREDICTIONS).output
    )
    assert_as_clean("a.xlsx", *PREDICTIONS, "--sheet", "scores")
    np.savez(
        "a.npz", p=OUTPUTS, y=np.eye(3)[RECORDS.labels], in_train=SAVED["in_train"], x=FEATURES
    )
    assert_as_clean("a.npz", *COLUMNS, "--probabilities", "p")
    np.savez("z.npz", z=RECORDS.features[:, 0], y=RECORDS.labels == 0, in_train=SAVED["in_train"])
    expected = RECORDS.features[:, 0] * np.where(RECORDS.labels == 0, 1, -1)
    np.testing.assert_allclose(scores("z.npz", *COLUMNS, "--logits", "z")["score"], expected)


def test_one_column_is_the_class_that_it_names():
    binary = SAVED.assign(
        y=np.where(SAVED["y"] == "Cat", "cat", "other"), p_other=1 - SAVED["p_Cat"]
    )
    binary.to_csv("binary.csv", index=False)
    first, second = (
        scores("binary.csv", *COLUMNS, "--probabilities", name) for name in ("p_Cat", "p_other")
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("kind", ["onnx", "named.onnx", "skops", "pkl"])
@pytest.mark.slow
def test_model_files_give_what_their_saved_predictions_give(kind):
    file, options = Path(f"model.{kind}"), []
    if kind == "skops":
        skops.io.dump(FOREST, file)
        DATA.iloc[:, ::-1].assign(note="unused").to_csv("data.csv", index=False)
    elif kind == "pkl":
        file.write_bytes(pickle.dumps(FOREST))
        options = ["--run-code-in-model"]
    else:
        settings = {"zipmap": kind == "named.onnx"}
        file.write_bytes(
            to_onnx(FOREST, RECORDS.features[:1].astype("f4"), options=settings).SerializeToString()
        )
    ours, expected = (
        scores("data.csv", *COLUMNS, "--model", file, *options),
        scores("saved.csv", *PREDICTIONS),
    )
    np.testing.assert_allclose(ours["score"], expected["score"], atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model", [HistGradientBoostingClassifier(max_iter=3), MLPClassifier(max_iter=3)]
)
def test_scikit_learns_own_types_need_no_flag(model):
    skops.io.dump(model.fit(FEATURES.to_numpy(), DATA["y"]), "model.skops")
    assert len(scores("data.csv", *COLUMNS, "--model", "model.skops")) == 500


def test_a_catboost_file_gets_its_text_as_written_and_shadows():
    table = loans(400).fillna({"city": "Bern"}).assign(in_train=np.repeat([1, 0], 200))
    table.to_csv("loans.csv", index=False)
    model = catboost.CatBoostClassifier(
        30, learning_rate=0.8, verbose=0, allow_writing_files=False, thread_count=1
    )
    model.fit(table.iloc[:200, :3], table["default"][:200], cat_features=["city"]).save_model(
        "m.cbm"
    )
    options = ["--member", "in_train", "--label", "default", "--model", "m.cbm"]
    expected = model.predict(table.iloc[:, :3], "RawFormulaVal") * np.where(
        table["default"] == "yes", 1, -1
    )
    np.testing.assert_allclose(scores("loans.csv", *options)["score"], expected)
    assert mia("audit", "loans.csv", *options, "--attack", "base", "--n-shadows", 2).exit_code == 0
    assert Results.load("out").summary["models_trained"] == 2


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


def test_no_file_runs_code_unasked():
    for name in ("m.pkl", "m.joblib", "m.skops", "m.onnx", "m.cbm", "m.pt"):
        Path(name).write_bytes(pickle.dumps(LeavesAMark()))
        assert mia("audit", "data.csv", *COLUMNS, "--model", name).exit_code == 2
    np.savez("a.npz", y=np.array([LeavesAMark()]))
    assert mia("audit", "a.npz", *PREDICTIONS).exit_code == 2
    assert not Path("mark").exists()
    skops.io.dump(make_pipeline(FunctionTransformer(json.dumps), FOREST), "f.skops")
    assert "--run-code-in-model" in mia("audit", "data.csv", *COLUMNS, "--model", "f.skops").output


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (SAVED, [*PREDICTIONS, "--fpr", "1%"], "--fpr 1% is not possible: give a fraction"),
        (SAVED, [*PREDICTIONS, "--fpr", "5"], "such as 0.01 for 1%"),
        (SAVED, [*PREDICTIONS, "--max-tpr", "0.01"], "above the FPR level"),
        (SAVED, COLUMNS, "exactly one of"),
        (SAVED, [*COLUMNS, "--probabilities", "q_*"], "no column 'q_*'"),
        (SAVED, [*COLUMNS, "--probabilities", "x*"], "declare them as logits"),
        (SAVED, [*COLUMNS, "--probabilities", "p_Cat"], "stand for 2 classes"),
        (
            SAVED,
            [*PREDICTIONS, "--drop", "*", "--attack", "surrogate"],
            "needs the records' features",
        ),
        (
            SAVED.assign(in_train=[*SAVED["in_train"][:-1], "maybe"]),
            PREDICTIONS,
            "'maybe' in column 'in_train', data row 500",
        ),
        (SAVED.assign(y=["Cta", *SAVED["y"][1:]]), PREDICTIONS, "'cta' of record 1 is none of"),
        (SAVED.assign(in_train=1), PREDICTIONS, "0 non-members"),
        (SAVED.assign(p_Cat=[np.nan, *SAVED["p_Cat"][1:]]), PREDICTIONS, "NaN for 1 records"),
        (
            SAVED.assign(p_Cat=["high", *SAVED["p_Cat"][1:]]),
            PREDICTIONS,
            "'high' in column 'p_Cat'",
        ),
        (SAVED[:0], PREDICTIONS, "holds no table"),
    ],
)
def test_bad_input_exits_2_and_names_its_cause(frame, options, message):
    frame.to_csv("bad.csv", index=False)
    result = mia("audit", "bad.csv", *options)
    assert (result.exit_code, result.output.count("error:")) == (2, 1)
    assert message in result.output


def test_files_past_the_limits_are_refused_unread(monkeypatch):
    with Path("huge.csv").open("wb") as file:
        file.truncate(table_file.MAX_BYTES + 1)  # sparse
    assert "the limit for its format is 8 GB" in mia("audit", "huge.csv", *PREDICTIONS).output
    monkeypatch.setattr(table_file, "MAX_WORKBOOK_BYTES", 10**6)
    with zipfile.ZipFile("packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(2 * 10**6))
    with pytest.raises(InputError, match="limit for its format"):
        Table(path="packed.xlsx").load(Path())


@pytest.mark.parametrize("part", ["data", "test"])
def test_adult_as_distributed_is_refused_for_its_missing_header(real_data, part):
    file = real_data / "adult" / f"adult.{part}.gz"
    assert "has no header" in mia("audit", file, *PREDICTIONS).output
    with pytest.raises(InputError, match="has no header"):
        Table(path=file, label="<=50K").load(Path())


def test_adults_two_files_joined_have_two_classes(real_data):
    rows = [
        gzip.decompress((real_data / "adult" / f"adult.{part}.gz").read_bytes()).decode()
        for part in ("data", "test")
    ]
    Path("adult.csv").write_text(
        ",".join("abcdefghijklmno") + "\n" + rows[0] + rows[1].partition("\n")[2]
    )
    assert np.bincount(Table(path="adult.csv").load(Path()).labels).tolist() == [37155, 11687]


def test_a_row_number_among_the_features_is_named_and_an_id_is_no_feature():
    SAVED.assign(number=range(500)).to_csv("numbered.csv", index=False)
    result = mia("audit", "numbered.csv", *PREDICTIONS, "--attack", "marginal", "--max-tpr", 0.99)
    assert (result.exit_code, "Gate: undecided" in result.output) == (1, True)
    assert (
        "column 'number'" in json.loads(Path("out/results.json").read_text())["verdict"]["message"]
    )
    options = ["--attack", "marginal", "--max-tpr", 0.99, "--id", "number", "--allow-weak"]
    assert mia("audit", "numbered.csv", *PREDICTIONS, *options).exit_code == 0


@pytest.mark.slow
def test_the_installed_command_fails_the_gate_and_imports_no_torch():
    program = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("mia")]
    options = ["--drop", "*", "--fpr", "0.1", "--max-tpr", "0.15"]
    process = command("audit", "saved.csv", *PREDICTIONS, *options, cwd=".", program=program)
    assert (process.returncode, "Gate: exceeded" in process.stdout) == (1, True)
    assert not {"torch", "hydra", "catboost"} & set(process.stderr.split())
    [report] = Path("outputs").rglob("exposed.html")
    assert report.stat().st_mode & 0o077 == 0
    assert "numpy" not in command("--help", cwd=".", program=program).stderr


def test_infer_writes_decisions_in_which_ids_stay_text():
    named = SAVED.drop(columns="in_train").assign(name=["=1+1", "-5", *map(str, range(498))])
    named[:300].to_csv("unknown.csv", index=False)
    named[300:].to_csv("known.csv", index=False)
    options = [
        "--label",
        "y",
        "--probabilities",
        "p_*",
        "--id",
        "name",
        "--drop",
        "x*",
        "--fpr",
        0.1,
    ]
    assert mia("infer", "unknown.csv", "--nonmembers", "known.csv", *options).exit_code == 0
    table = pd.read_csv("out/decisions.csv")
    assert table["id"][:3].tolist() == ["'=1+1", "-5", "0"]
    assert table["member"][:250].mean() > 0.35 > table["member"][250:].mean()


@pytest.mark.parametrize("form", ["({})", "{}-"])
def test_accountants_negatives_are_numbers(form):
    written = [form.format(-value) if value < 0 else value for value in DATA["x0"]]
    DATA.assign(x0=written).to_csv("ledger.csv", index=False)
    assert Table(path="ledger.csv").load(Path()).features["x0"].equals(DATA["x0"])


def test_copies_of_the_outputs_are_no_features():
    own = OUTPUTS.to_numpy()[np.arange(500), RECORDS.labels]
    extra = {
        "score": OUTPUTS["p_Dog"] * 100,
        "loss": -np.log(own + 0.01),
        "guess": OUTPUTS.to_numpy().argmax(1),
    }
    SAVED.assign(**extra, one=1).to_csv("more.csv", index=False)
    subject = Layout(label=["y"], probabilities=["p_*"]).of_members(
        TableFile(path="more.csv"), "in_train"
    )
    assert list(subject.records.features) == [*FEATURES, "one"]


@pytest.mark.slow
@pytest.mark.skipif(
    "categorical_features" not in RandomForestClassifier().get_params(),
    reason="forests take categories from scikit-learn 1.10 on",
)
def test_a_forest_with_categories_of_its_own_is_audited_alike_from_files(tmp_path):
    table = loans(600).dropna().reset_index(drop=True)
    table["member"] = table.index < len(table) // 2
    sides = [(part.iloc[:, :3], part["default"]) for _, part in table.groupby(~table["member"])]
    model = RandomForestClassifier(10, categorical_features=["city"], random_state=0).fit(*sides[0])
    skops.io.dump(model, tmp_path / "m.skops")
    table.to_csv(tmp_path / "t.csv", index=False)
    options = ["--label", "default", "--attack", "lira", "--n-shadows", 4, "--out", tmp_path]
    result = helpers.mia("audit", tmp_path / "t.csv", "--model", tmp_path / "m.skops", *options)
    assert result.exit_code == 0, result.output
    direct = audit(model, *sides, attacks="lira", n_shadows=4)
    assert (direct.summary["attacks"][0]["auc"] > 0.6, kinds(direct)) == (True, set())
    np.testing.assert_allclose(Results.load(tmp_path).scores["score"], direct.scores["score"])
