"""The real W&B client, offline, read back from what it wrote."""

import json
import re
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import ROOT, command, mia, run

from mia.errors import MiaError
from mia.report.dashboard import workspace
from mia.report.wandb import WandbLogger


def read_back(folder):
    wandb = [Path(sys.executable).with_name("wandb")]
    return json.loads(command("leet", "summary", folder, cwd=folder, program=wandb).stdout)


@pytest.mark.slow
def test_without_a_login_a_run_is_logged_offline_and_holds_no_record(tmp_path):
    overrides = ["attack=lira", "attack.n_shadows=2", "target.epochs=3", "hydra.run.dir=run"]
    process = command("logger=wandb", *overrides, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    [folder] = tmp_path.glob("run/wandb/offline-run-*")
    assert f"wandb sync {folder}" in process.stderr

    logged = read_back(folder)
    [attack] = json.loads((tmp_path / "run" / "results.json").read_text())["attacks"]
    curves = json.loads((tmp_path / "run" / "curves.json").read_text())
    calibrated = attack["at_fpr"][0]["calibrated"]
    assert logged["config"]["attack"]["n_shadows"] == 2
    assert logged["summary"]["attack/auc"] == attack["auc"]
    assert logged["summary"]["attack/calibrated/tpr@0.01"] == calibrated["tpr"]
    for model in ("target", "shadow 1"):
        name = f"curves/{model.replace(' ', '_')}/train_loss"
        assert logged["summary"][name] == curves[model]["train_loss"][2]

    uploads = {file.name.split("_3_")[0]: file for file in folder.glob("files/**/*.*")}
    assert uploads.keys() == {"precision_at_fpr", "roc_curve", "roc"}
    table = json.loads(uploads["precision_at_fpr"].read_text())
    first_row = dict(zip(table["columns"], table["data"][0], strict=True))
    assert [first_row["tpr_low"], first_row["tpr_high"]] == calibrated["tpr_interval"]
    assert len(json.loads(uploads["roc_curve"].read_text())["data"]) == 100


@pytest.mark.parametrize(
    ("mode", "used"), [("auto", ["online", "offline"]), ("offline", ["offline"])]
)
def test_a_login_means_online_and_a_failure_says_where_the_results_are(
    tmp_path, monkeypatch, mode, used
):
    import wandb

    def refuse(**options):
        tried.append(options["mode"])
        raise wandb.errors.CommError("No.")

    tried = []
    monkeypatch.setattr(wandb, "login", lambda **options: True)
    monkeypatch.setattr(wandb, "init", refuse)
    with pytest.raises(MiaError, match=f"results are in {tmp_path}"):
        WandbLogger(mode=mode).log(run(tmp_path), tmp_path)
    assert tried == used


def run_record(folder):
    """The run's own record, which holds its group."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at = next(folder.glob("*.wandb")).read_bytes(), 7  # LevelDB's log, after W&B's header
    while True:
        size = int.from_bytes(content[at + 4 : at + 6], "little")
        if (record := Record.FromString(content[at + 7 : at + 7 + size])).HasField("run"):
            return record.run
        at += 7 + size


@pytest.mark.slow
def test_a_sweeps_jobs_are_grouped_and_hold_what_the_dashboard_shows(tmp_path):
    process = command(
        "-m", "logger=wandb", "target=catboost", "target.iterations=3", "attack=marginal",
        "defense=top_k", "defense.k=1,2", "seed=0,1", "hydra.sweep.dir=outputs/night", cwd=tmp_path,
    )  # fmt: skip
    assert process.returncode == 0, process.stderr
    folders = sorted(tmp_path.glob("outputs/night/*/wandb/offline-run-*"))
    records, logs = list(map(run_record, folders)), list(map(read_back, folders))
    assert [(run.run_group, run.job_type) for run in records] == [("outputs/night", "marginal")] * 4
    first, second, third, fourth = (log["config"]["setup"] for log in logs)
    assert first == second != third == fourth
    assert logs[3]["config"]["kind"]["defense"] == "TopK"
    [attack] = json.loads((folders[3].parents[1] / "results.json").read_text())["attacks"]
    assert logs[3]["summary"]["attack/tpr"] == attack["at_fpr"][0]["calibrated"]["tpr"]

    spec = workspace("mia", "team", "outputs/night")._to_model().spec.model_dump_json()
    shown = set(re.findall(r"(?:attack|target|defense|curves)/[\w/]+", spec))
    assert len(shown) > 8
    logged = {name for log in logs for name in log["summary"]}
    assert shown <= logged


@pytest.mark.slow
def test_runs_of_any_release_are_uploaded_once(tmp_path):
    for name in ("format_1/mlp", "format_1_audit", "format_1_defended_images/results"):
        shutil.copytree(ROOT / "tests" / "fixtures" / name, tmp_path / "runs" / Path(name).name)
    (tmp_path / "runs" / "cut").mkdir()
    (tmp_path / "runs" / "cut" / "results.json").write_text("{")
    program = [Path(sys.executable).with_name("mia")]
    for _ in range(2):
        process = command("wandb", "upload", "runs", cwd=tmp_path, program=program)
        assert (process.returncode, "1 of 4 runs were left out" in process.stderr) == (2, True)
        assert len(list(tmp_path.glob("runs/*/wandb/offline-run-*"))) == 3
    logged = read_back(next(tmp_path.glob("runs/mlp/wandb/offline-run-*")))["summary"]
    gaussian, lira = json.loads((tmp_path / "runs/mlp/results.json").read_text())["attacks"]
    assert (logged["gaussian/auc"], logged["attack/auc"]) == (gaussian["auc"], lira["auc"])


class _GraphQl(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        data = {"viewer": {"id": "1", "entity": "team", "username": "user", "flags": "{}"}}
        if "upsertView" in request["query"]:
            self.server.saved = request["variables"]
            data = {"upsertView": {"view": {"id": "1", "name": "nw-abc-v"}, "inserted": True}}
        body = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.mark.slow
def test_the_dashboard_is_saved_through_the_real_client(tmp_path):
    refused = mia("wandb", "dashboard")
    assert (refused.exit_code, "wandb login" in refused.output) == (2, True)
    with ThreadingHTTPServer(("127.0.0.1", 0), _GraphQl) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        login = {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": "0" * 40,
        }
        arguments = ["wandb", "dashboard", "--project", "audits", "--sweep", "it's/night"]
        program = [Path(sys.executable).with_name("mia")]
        process = command(*arguments, cwd=tmp_path, program=program, env=login)
        server.shutdown()
    assert process.returncode == 0, process.stderr
    assert "/team/audits?nw=abc" in process.stdout
    assert (server.saved["entityName"], server.saved["projectName"]) == ("team", "audits")
    [runs] = json.loads(server.saved["spec"])["section"]["runSets"]
    assert runs["grouping"] == [{"section": "config", "name": "setup.value"}]
    assert "it's/night" in json.dumps(runs["filters"])
