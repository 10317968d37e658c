"""Whole commands, as a user types them."""

import json
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv

import pandas as pd
import pytest
from helpers import ROOT, command, loans


def results_in(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((folder / "results.json").read_text(), parse_constant=refuse)


def imported(process):
    lines = [line for line in process.stderr.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.slow
def test_the_default_experiment_and_its_repeat(tmp_path):
    first, repeat = (command(cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}) for _ in range(2))
    assert (first.returncode, repeat.returncode) == (0, 0), first.stderr[-2000:]
    assert "leaked" not in first.stderr  # as Triton says if its objects are never collected
    folder, second_folder = sorted(tmp_path.glob("outputs/*/*"))
    results = results_in(folder)
    assert (results["format"], results["models_trained"]) == (1, 1)
    assert results["config"]["attack"]["fit_on"] == "all"
    assert results["target"]["test_accuracy"] > 0.9
    [attack] = results["attacks"]
    assert {"name", "n_shadows", "seconds", "auc", "accuracy", "at_fpr"} <= attack.keys()
    one_percent, too_low = attack["at_fpr"]
    assert one_percent["calibrated"].keys() == {"tpr", "fpr", "precision", "tpr_interval"}
    assert one_percent["roc"].keys() == {"tpr", "fpr", "precision"}
    assert set(too_low.values()) == {0.001, None}

    scores = pd.read_parquet(folder / "scores.parquet")
    assert list(scores) == ["record", "role", "attack", "score", "p_value", "exposure", "shown"]
    assert scores["record"].is_unique
    assert (folder / "roc.png").read_bytes().startswith(b"\x89PNG")
    for figure in (
        f"{one_percent['calibrated']['tpr_interval'][1]:.2%}",
        results["verdict"]["message"][:30],
        f"AUC {attack['auc']:.3f}",
        "needs 999 records",
    ):
        assert figure in first.stdout

    assert results_in(second_folder)["models_trained"] == 0
    assert pd.read_parquet(second_folder / "scores.parquet").equals(scores)
    assert imported(first) & {"torch", "catboost", "wandb", "optuna"} == {"torch"}
    assert "torch" not in imported(repeat)


@pytest.mark.slow
def test_a_sweep_on_a_users_table_shares_its_models(tmp_path):
    loans(400).assign(id=range(400)).to_csv(tmp_path / "loans.csv", index=False, sep=";")
    process = command(
        "-m", "dataset=table", "dataset.path=loans.csv", "dataset.label=default",
        "dataset.drop=[id]", "target.iterations=20", "hydra.sweep.dir=sweep",
        "attack=quantile,gaussian,lira,lira_offline",
        cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"},
    )  # fmt: skip
    assert process.returncode == 0, process.stderr[-2000:]
    trained = [results_in(tmp_path / "sweep" / str(job))["models_trained"] for job in range(4)]
    assert trained == [1, 0, 8, 0]
    assert "torch" not in imported(process)


@pytest.mark.parametrize(
    ("recipe", "stop"),
    [
        (["target.epochs=100000"], signal.SIGTERM),
        (["target.epochs=100000"], signal.SIGINT),
        (["target=catboost", "target.iterations=100000"], signal.SIGINT),
    ],
    ids=["mlp terminated", "mlp interrupted", "catboost interrupted"],
)
@pytest.mark.slow
def test_a_stopped_run_does_not_pass_for_a_finished_one(tmp_path, recipe, stop):
    # Reporting every step shows when training is under way.
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from mia.cli import hydra_app; from mia.runtime import progress;"
        "progress._SECONDS_BETWEEN_LINES = 0; hydra_app.main()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, *recipe], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "of 100,000" in line)
        process.send_signal(stop)
        errors = process.stderr.read()
    assert process.returncode == 3
    assert "error: Interrupted" in errors
    assert "Traceback" not in errors
    assert not list(tmp_path.rglob("entry.json"))


@pytest.mark.slow
def test_installed_outside_the_checkout(tmp_path):
    """From git, for which pip builds the wheel."""
    project, environment, elsewhere = (tmp_path / name for name in ("project", "env", "elsewhere"))
    elsewhere.mkdir()
    for folder in ("mia", "conf", "hydra_plugins"):
        shutil.copytree(ROOT / folder, project / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, project)

    def check(*program):
        process = command(cwd=project, program=program)
        assert process.returncode == 0, process.stderr

    check("git", "init")
    check("git", "add", ".")
    check("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m.")
    requirement = f"git+{project.as_uri()}"

    # The dependencies are borrowed. A plain path does not bring the editable checkout along.
    venv.create(environment)
    [site_packages] = environment.glob("lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    check(environment / "bin" / "python", "-m", "pip", "install", *options, requirement)
    shutil.rmtree(project)

    mia = [environment / "bin" / "mia"]
    process = command("run", "target=random_forest", "target.n_trees=5", cwd=elsewhere, program=mia)
    assert process.returncode == 0, process.stderr
    [folder] = elsewhere.glob("outputs/*/*")
    assert results_in(folder)["attacks"][0]["name"] == "surrogate"
    assert (folder / "report.html").exists()
    assert str(site_packages / "mia" / "conf") in (folder / ".hydra" / "hydra.yaml").read_text()
    sweep = "-m attack=marginal target=random_forest target.n_trees=5 hydra.sweep.dir=s"
    swept = command("run", *sweep.split(), cwd=elsewhere, program=mia)
    assert swept.returncode == 0, swept.stderr
    assert command("compare", "s", cwd=elsewhere, program=mia).returncode == 0
    typo = command("run", "+typo=1", cwd=elsewhere, program=mia)
    assert (typo.returncode, typo.stderr.count("\n")) == (2, 1)
