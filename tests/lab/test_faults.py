"""Real processes that are killed, race each other, or run out of room."""

import json
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import time

import kills
import pytest
from helpers import ROOT, command, run_py

from mia.report.results import Results
from mia.runtime.cores import usable_cores

TREES = ["target=catboost", "target.iterations=30", "attack=lira", "attack.n_shadows=4"]
IMAGES = [  # the disk fills up with the first epoch's checkpoint
    *("dataset=image_folder", "dataset.path=images", "attack=marginal", "fpr=0.1"),
    *("target=fastnet", "target.epochs=2", "target.image_size=16"),
]
can_mount = pytest.mark.skipif(
    subprocess.run(
        "unshare -rm mount -t tmpfs none /mnt", shell=True, capture_output=True
    ).returncode
    != 0,
    reason="needs a mount namespace",
)


@pytest.mark.parametrize(
    ("case", "phase"), [("images", "training"), ("mlp", "querying"), ("trees", "writing")]
)
@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_same_scores(tmp_path, case, phase):
    whole, points = kills.undisturbed(case, tmp_path / "whole")
    point = random.Random(0).randint(1, points[phase])
    assert kills.kill_and_rerun(case, tmp_path / "killed", phase, point, whole) > 0


@pytest.mark.slow
def test_eight_processes_on_a_cold_cache_train_each_model_once(tmp_path):
    folders = [tmp_path / str(number) for number in range(8)]
    processes = [
        kills.PROCESSES.Process(target=kills.run, args=("trees", tmp_path / "cache", folder))
        for folder in folders
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(200)
    results = list(map(Results.load, folders))
    assert sum(each.summary["models_trained"] for each in results) == 1 + 6
    assert all(each.scores.equals(results[0].scores) for each in results)


def on_small_disk(folder, script):
    """The script's `run` takes overrides, and prints the exit status."""
    (folder / "disk").mkdir()
    run = shlex.join([sys.executable, str(ROOT / "run.py")])
    prelude = f'mount -t tmpfs none disk; run() {{ {run} "$@" >/dev/null; echo $?; }}; '
    return command(prelude + script, cwd=folder, program=["unshare", "-rm", "bash", "-c"])


@can_mount
@pytest.mark.slow
def test_a_full_disk_is_named_and_costs_no_finished_model(tmp_path):
    job = f"run {' '.join(TREES)} cache_dir=disk hydra.run.dir=out"
    process = on_small_disk(
        tmp_path,
        f"mount -o remount,size=500k disk; {job}; ls out; find disk -name '*.partial';"
        f"ls disk/v1/models/*/entry.json | wc -l; mount -o remount,size=50m disk; {job}",
    )
    first, kept, second = map(int, process.stdout.split())
    assert (first, second) == (3, 0)
    assert "Traceback" not in process.stderr
    assert "Cannot write to the cache" in process.stderr
    summary = Results.load(tmp_path / "out").summary
    assert kept > 0
    assert summary["models_trained"] == 1 + summary["attacks"][0]["n_shadows"] - kept


@can_mount
@pytest.mark.slow
def test_read_only_folders(tmp_path):
    job = f"run {' '.join(TREES)} cache_dir=disk"
    process = on_small_disk(
        tmp_path,
        f"{job}; mount -o remount,ro disk; {job}; {job} seed=1; {job} hydra.run.dir=disk/out",
    )
    assert process.stdout.split() == ["0", "0", "3", "3"]  # what it holds can still be read
    cache, results = (line for line in process.stderr.splitlines() if line.startswith("error"))
    assert "Read-only file system" in cache
    assert "cache_dir" in cache
    assert "Read-only file system" in results
    assert "disk/out" in results


@pytest.mark.slow
@pytest.mark.extended
def test_without_wandbs_server_the_run_is_kept_for_later(tmp_path):
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        env = {
            "WANDB_BASE_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "WANDB_API_KEY": "0" * 40,
            "WANDB_INIT_TIMEOUT": "2",
        }
        process = command(*TREES, "logger=wandb", "hydra.run.dir=out", cwd=tmp_path, env=env)
    assert process.returncode == 0, process.stderr
    [folder] = tmp_path.glob("out/wandb/offline-run-*")
    assert f"wandb sync {folder}" in process.stderr


@pytest.mark.slow
def test_a_diverging_target_gives_no_table_and_no_cached_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    process = run_py("target=mlp_sgd", "target.learning_rate=1e9", "cache_dir=cache")
    assert (process.exit_code, process.stdout) == (3, "")
    assert "diverged" in process.stderr
    assert not [*tmp_path.rglob("results.json"), *tmp_path.rglob("entry.json")]


@pytest.mark.skipif(usable_cores() < 2, reason="parallel jobs need two cores")
@pytest.mark.slow
def test_ctrl_c_stops_every_worker_of_a_sweep_and_keeps_what_is_done(tmp_path):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from mia.cli.hydra_app import main; main()"
    )
    arguments = ["-m", *TREES, "target.iterations=3,100000,100001", "hydra/launcher=joblib"]
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments, "hydra.sweep.dir=sweep", "cache_dir=cache"],
        cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0,
    ) as process:  # fmt: skip
        next(line for line in process.stderr if "Results are in" in line)
        time.sleep(1)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        errors = process.communicate(timeout=60)[1]  # it ends once no worker holds the pipe
    assert (process.returncode, "error: Interrupted" in errors) == (3, True)
    assert "Traceback" not in errors
    assert json.loads((tmp_path / "sweep/0/results.json").read_text())["models_trained"] == 5
