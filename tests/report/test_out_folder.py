"""No command loses a file in its folder, or leaves an outcome there that is not its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from helpers import ROOT, mia
from matplotlib.figure import Figure
from typer.testing import CliRunner

from mia.audits.audit import Audit
from mia.cli import audits
from mia.errors import InputError
from mia.report.folders import folders_with
from mia.report.out_folder import claimed
from mia.report.own_files import RESULTS, RESULTS_WITH_PLOT
from mia.report.results import Results
from mia.runtime.scratch import scratch_folder

FIXTURES = ROOT / "tests" / "fixtures"
OLD, OUT = FIXTURES / "format_1_audit", Path("out")
WRITTEN = {"results.json", "scores.parquet", "curves.json", "report.html", "exposed.html"}
COLUMNS = ["--label", "y", "--probabilities", "p", "--attack", "marginal", "--out", OUT]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Drawing the report would take most of the time.
    monkeypatch.setattr("mia.report.html.embedded", lambda figure: "")
    rows = np.arange(400)
    frame = pd.DataFrame({"m": rows % 2, "y": rows // 2 % 2, "p": (rows * 37 % 400 + 1) / 402})
    frame.to_csv("data.csv", index=False)
    return frame


def audit(file="data.csv", *options):
    return mia("audit", file, "--member", "m", *COLUMNS, *options)


def infer(file="data.csv", known="data.csv"):
    return mia("infer", file, "--nonmembers", known, *COLUMNS)


def contents(folder):
    return {f.name: f.read_bytes() for f in Path(folder).iterdir() if f.is_file()}


def names(folder=OUT):
    return {file.name for file in Path(folder).iterdir()}


def kept(folder=OUT / "previous"):
    return {name: data for name, data in contents(folder).items() if name != ".mia-previous"}


def refused(result, *words):
    return result.exit_code == 2 and all(word in result.output for word in words)


@pytest.mark.parametrize("name", sorted(WRITTEN))
@pytest.mark.parametrize("text", ["{}", '{"format": 1, "accuracy": 0.9}', ""])
def test_a_strangers_file_is_refused_before_the_work(name, text):
    OUT.mkdir()
    (OUT / name).write_text(text)
    assert refused(audit("missing.csv"), f"out/{name} was not written by mia")
    with pytest.raises(InputError, match=name):
        Results.load(OLD).save(OUT)
    assert (names(), (OUT / name).read_text()) == ({name}, text)


def test_an_input_is_never_replaced_or_moved(table):
    OUT.mkdir()
    table.to_parquet(OUT / "scores.parquet")
    table.to_csv(OUT / "decisions.csv", index=False)
    before = contents(OUT)
    assert refused(audit("out/scores.parquet"), "out/scores.parquet is an input")
    assert refused(infer(known="out/decisions.csv"), "out/decisions.csv is an input")
    assert contents(OUT) == before


def test_mias_own_file_stays_if_it_is_an_input_under_another_name():
    shutil.copytree(OLD, OUT)
    Path("link.parquet").symlink_to(OUT / "scores.parquet")
    assert refused(audit("link.parquet"), "out/scores.parquet is an input")
    assert (names(), kept()) == ({"scores.parquet", "previous"}, contents(OLD))


@pytest.mark.parametrize("file", sorted(FIXTURES.rglob("results.json")))
def test_results_of_earlier_releases_are_known_as_mias(file):
    assert set(RESULTS.own(file.parent)) == set(file.parent.iterdir())


def test_a_run_is_replaced_whole_and_other_files_stay():
    shutil.copytree(FIXTURES / "format_1" / "mlp", OUT)
    summary = json.loads((OUT / "results.json").read_text())
    (OUT / "results.json").write_text(json.dumps(summary | {"config": {"attack": {}}}))
    Figure(figsize=(1, 1)).savefig(OUT / "roc.png")  # as run.py leaves them
    shutil.copy("data.csv", OUT)
    assert audit("out/data.csv").exit_code == 0
    assert names() == WRITTEN | {"data.csv"}
    assert Results.load(OUT).summary["records"]["member"] == 200

    Figure(figsize=(1, 1)).savefig(OUT / "roc.png")  # the user's, as an audit draws none
    Results.load(OLD).save(OUT)
    assert names() == WRITTEN | {"data.csv", "roc.png"}
    with pytest.raises(InputError, match=r"roc\.png"), claimed(OUT, RESULTS_WITH_PLOT):
        pass


def test_failures_keep_the_earlier_results_aside_until_a_success(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    shutil.copytree(OLD, OUT)
    assert audit("data.csv", "--fpr", "7").exit_code == 2
    assert (names(), kept()) == ({"previous"}, contents(OLD))
    with monkeypatch.context() as patch:
        patch.setattr(Audit, "run", interrupt)
        assert (audit("missing.csv").exit_code, audit().exit_code) == (2, 3)
    assert (names(), kept()) == ({"previous"}, contents(OLD))
    assert refused(mia("compare", OUT), "There are no results")
    assert refused(mia("wandb", "upload", OUT, "--offline"), "There are no results")
    assert folders_with("results.json", [OUT / "previous"]) == [OUT / "previous"]

    (OUT / "previous" / "notes.txt").write_text("mine")
    assert audit().exit_code == 0
    assert (names(), names(OUT / "previous")) == (WRITTEN | {"previous"}, {"notes.txt"})


@pytest.mark.parametrize("options", [["--no-such", "--out=out"], ["--seed", "x", "--out", "out"]])
def test_options_that_cannot_be_parsed_leave_no_stale_outcome(options):
    (app := typer.Typer()).command(cls=audits.Command)(audits.audit)
    shutil.copytree(OLD, OUT)
    assert CliRunner().invoke(app, ["--out", "out", "--help"]).exit_code == 0
    assert contents(OUT) == contents(OLD)
    assert refused(CliRunner().invoke(app, ["data.csv", "--member", "m", *options]), options[0])
    assert (names(), kept()) == ({"previous"}, contents(OLD))


def test_a_refusal_leaves_no_stale_outcome():
    shutil.copytree(OLD, OUT)
    (OUT / "report.html").write_text("mine")
    assert refused(audit(), "out/report.html")
    assert (contents(OUT), kept()) == ({"report.html": b"mine"}, contents(OLD))


def test_a_users_own_folder_named_previous_is_left_alone_and_counts():
    shutil.copytree(OLD, OUT)
    shutil.copytree(theirs := FIXTURES / "format_1" / "mlp", OUT / "previous")
    assert audit("missing.csv").exit_code == 2
    assert kept(OUT / "previous-2") == contents(OLD)
    assert folders_with("results.json", [OUT]) == [OUT / "previous"]
    assert audit().exit_code == 0
    assert (names(), contents(OUT / "previous")) == (WRITTEN | {"previous"}, contents(theirs))


def test_decisions_are_replaced_and_leave_an_audit_alone():
    shutil.copytree(OLD, OUT)
    (OUT / "decisions.csv").write_text(old := "record,score,p_value,member\n0,1,1,False\n")
    assert infer("missing.csv").exit_code == 2
    assert (contents(OUT), kept()) == (contents(OLD), {"decisions.csv": old.encode()})
    assert infer().exit_code == 0
    assert len(pd.read_csv(OUT / "decisions.csv")) == 400
    assert names() == names(OLD) | {"decisions.csv"}


def test_a_comparison_replaces_only_a_comparison():
    assert mia("compare", OLD, "--out", OUT).exit_code == 0
    first = names()
    shutil.copy(OUT / "comparison_roc.png", OUT / "comparison_budget.png")
    assert (mia("compare", OLD, "--out", OUT).exit_code, names(), len(first)) == (0, first, 9)
    (OUT / "comparison.md").write_text("## My notes")
    before = contents(OUT)
    assert refused(mia("compare", OLD, "--out", OUT), "out/comparison.md")
    assert contents(OUT) == before


def test_a_file_that_appears_during_the_work_is_not_replaced():
    with claimed(OUT, RESULTS) as folder:
        (OUT / "results.json").write_text("mine")
        with pytest.raises(InputError, match=r"results\.json"):
            Results.load(OLD).save(folder)
    assert contents(OUT) == {"results.json": b"mine"}


def test_a_folder_that_cannot_be_written_is_refused_before_the_work():
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            result = audit("missing.csv", "--out", folder)
        finally:
            os.seteuid(user)
    assert refused(result, f"Cannot write to {folder} (Permission denied)")


HOLDER = """
import signal, sys
from pathlib import Path
from mia.runtime.scratch import scratch_folder
from mia.report.out_folder import claimed
from mia.report.own_files import RESULTS

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # also under nohup
with claimed(Path("out"), RESULTS, set_aside=True), scratch_folder() as scratch:
    (scratch / "secret").touch()
    print(scratch, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_folder_has_one_writer_until_a_signal_ends_it(number, tmp_path):
    shutil.copytree(OLD, OUT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", HOLDER], env=env, **pipes) as holder:
        scratch = Path(holder.stdout.readline().strip())
        assert names(scratch) == {"secret"}
        for _ in range(2):  # a refusal leaves the lock in place
            assert refused(audit(), "Another mia command is writing to out")
        holder.send_signal(number)
        assert holder.wait(20) == -number
    assert kept() == contents(OLD)
    if number != signal.SIGKILL:
        assert (scratch.exists(), names()) == (False, {"previous"})
    Results.load(OLD).save(OUT)
    assert names() == WRITTEN


def test_a_scratch_folder_respects_the_users_handler_and_works_in_a_thread():
    def use():
        with scratch_folder() as folder:
            assert folder.is_dir()
        return folder

    caught, hangup = [], signal.getsignal(signal.SIGHUP)
    before = signal.signal(signal.SIGTERM, handler := lambda number, _: caught.append(number))
    try:
        with scratch_folder() as folder:
            signal.raise_signal(signal.SIGTERM)
            assert (caught, folder.is_dir()) == ([signal.SIGTERM], True)
        assert list(map(signal.getsignal, [signal.SIGTERM, signal.SIGHUP])) == [handler, hangup]
    finally:
        signal.signal(signal.SIGTERM, before)
    with ThreadPoolExecutor(1) as pool:
        assert (folder.exists(), pool.submit(use).result().exists()) == (False, False)
