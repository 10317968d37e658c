"""The real W&B client, offline, read back from what it wrote."""

import json
import sys
from pathlib import Path

import pytest
from helpers import command, run

from mia.errors import MiaError
from mia.report.wandb import WandbLogger


def test_without_a_login_a_run_is_logged_offline_and_holds_no_record(tmp_path):
    overrides = ["attack=lira", "attack.n_shadows=2", "target.epochs=3", "hydra.run.dir=run"]
    process = command("logger=wandb", *overrides, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    [folder] = tmp_path.glob("run/wandb/offline-run-*")
    assert f"wandb sync {folder}" in process.stderr

    wandb = [Path(sys.executable).with_name("wandb")]
    logged = json.loads(command("leet", "summary", folder, cwd=tmp_path, program=wandb).stdout)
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


@pytest.mark.parametrize(("mode", "used"), [("auto", "online"), ("offline", "offline")])
def test_a_login_means_online_and_a_failure_says_where_the_results_are(
    tmp_path, monkeypatch, mode, used
):
    import wandb

    def refuse(**options):
        raise wandb.errors.CommError(f"Tried {options['mode']}.")

    monkeypatch.setattr(wandb, "login", lambda **options: True)
    monkeypatch.setattr(wandb, "init", refuse)
    with pytest.raises(MiaError, match=f"results are in {tmp_path}.*Tried {used}"):
        WandbLogger(mode=mode).log(run(tmp_path), tmp_path)
