"""Sweeps through Hydra's launchers, with real processes."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import hydra
import pandas as pd
import pytest
from helpers import ONE_THREAD, ROOT, InMemory, blobs, command, run
from hydra.core.global_hydra import GlobalHydra

from mia.attacks.gaussian import Gaussian
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.cli.config import CONF, build, resolve
from mia.cli.sweeps import shares
from mia.cli.sweeps.grid import jobs_of
from mia.cli.sweeps.shares import Shares
from mia.errors import InputError
from mia.experiment import Experiment
from mia.models.boosting import CatBoost
from mia.models.mlp import Mlp
from mia.runtime import sharing
from mia.runtime.cores import usable_cores
from mia.runtime.hardware import Hardware
from mia.training import search

TREES = ["target=catboost", "target.iterations=5", "cache_dir=cache"]
JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
PROBE = ["attack=marginal", "attack._target_=test_sweeps.Probe"]
two_cores = pytest.mark.skipif(usable_cores() < 2, reason="parallel jobs need two cores")


@dataclass(frozen=True)
class Probe:
    """An attack that notes its process's threads, and fails as `queries` says."""

    queries: int
    signal: str

    def score(self, attacker):
        Path(f"threads-{os.getpid()}").write_text(str(Hardware().cores))
        if self.queries == 2:
            raise ZeroDivisionError("a bug of the user's")
        if self.queries == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return attacker.signal(attacker.candidates)


def sweep(folder, *overrides, name="sweep"):
    arguments = ["-m", *TREES, *overrides, f"hydra.sweep.dir={name}"]
    return command(*arguments, cwd=folder, env={"PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/cli"})


def trained(folder):
    files = folder.glob("*/results.json")
    return {int(f.parent.name): json.loads(f.read_text())["models_trained"] for f in files}


def jobs(*typed):
    chosen = [each for each in typed if each.startswith("experiment=")]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose("config", chosen, return_hydra_config=True)
        loader = GlobalHydra.instance().config_loader()
        found = jobs_of(loader, config, typed)
        ends = (found[0], found[-1])
        return found, [loader.load_sweep_config(config, list(job)) for job in ends]


def test_a_setting_goes_only_to_the_options_that_have_it():
    found, _ = jobs("defense=none,memguard", "++defense.budget=0.1,1", "+attack.typo=3", "seed=0,1")
    assert [" ".join(job) for job in found] == [
        "defense=none +attack.typo=3 seed=0",
        "defense=none +attack.typo=3 seed=1",
        "defense=memguard ++defense.budget=0.1 +attack.typo=3 seed=0",
        "defense=memguard ++defense.budget=0.1 +attack.typo=3 seed=1",
        "defense=memguard ++defense.budget=1 +attack.typo=3 seed=0",
        "defense=memguard ++defense.budget=1 +attack.typo=3 seed=1",
    ]


@pytest.mark.slow
def test_experiments_with_grids_of_their_own_are_not_swept(tmp_path):
    process = command("-m", "experiment=small,tables_small", cwd=tmp_path)
    assert (process.returncode, "one at a time" in process.stderr) == (2, True)


@pytest.mark.slow
def test_the_command_line_narrows_an_experiment():
    found, _ = jobs("experiment=memguard_curves", "seed=7", "denoise=none", "++defense.budget=1")
    assert len(found) == 3 * 3
    assert all("seed=7" in job for job in found)
    assert all(("target=histology_cnn" in job) == ("dataset=chmnist" in job) for job in found)
    own, _ = jobs("experiment=memguard_curves", "dataset=chmnist", "target=fastnet")
    assert not any("target=histology_cnn" in job for job in own)


@pytest.mark.parametrize("typed", ["seed=range(0)", "seed=interval(0,1)", "seed=range(200000)"])
def test_a_sweep_without_end_or_jobs_is_refused(typed):
    with pytest.raises(InputError, match=r"values|Split it up"):
        jobs(typed)


@pytest.mark.parametrize(
    ("name", "full", "small"),
    [
        ("tables", 8 * 8 * 5, 8 * 4 * 3),
        ("vision", 4 * 11, 4 * 11),
        ("resnets", 2 * 4 * 11, 4 * 4),
        ("mismatch", 2 * 7 * 7 * 2, 4 * 4),
        ("pinball", 4 * 7, 4 * 7),
        ("memguard_curves", 3 * 3 * 2 * 6 * 5, 2 * 6 * 3),
        ("denoising_times", 3 * 5, 3),
    ],
)
@pytest.mark.slow
def test_the_papers_experiments_have_their_jobs(name, full, small):
    for experiment, count in [(name, full), (f"{name}_small", small)]:
        found, ends = jobs(f"experiment={experiment}")
        assert len(found) == count
        for config in ends:
            assert build(resolve(config))[0].attacks


@two_cores
@pytest.mark.slow
def test_parallel_jobs_train_each_model_once_and_score_as_serial_ones(tmp_path):
    grid = ["attack=marginal,lira", "attack.n_shadows=4,12"]
    for name, launcher in [("first", JOBLIB), ("again", [])]:
        process = sweep(tmp_path, *grid, *launcher, name=name)
        assert process.returncode == 0, process.stderr
    assert sum(trained(tmp_path / "first").values()) == 1 + 12
    assert trained(tmp_path / "again") == {0: 0, 1: 0, 2: 0}
    assert "lira n_shadows=12" in process.stdout  # the closing table
    assert sweep(tmp_path, *grid, "cache_dir=other", name="serial").returncode == 0
    for job in "012":
        files = (tmp_path / name / job / "scores.parquet" for name in ("first", "serial"))
        pd.testing.assert_frame_equal(*map(pd.read_parquet, files), check_exact=True)


@two_cores
@pytest.mark.slow
def test_a_job_that_fails_or_is_killed_loses_no_other(tmp_path):
    many = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=512"]
    process = sweep(tmp_path, *PROBE, "attack.queries=1,3,2,4,5", *many)
    assert process.returncode == 3
    assert trained(tmp_path / "sweep").keys() == {0, 3, 4}
    assert "Job 1 (attack.queries=3) failed: Its process died" in process.stderr
    assert "Job 2 (attack.queries=2) failed: ZeroDivisionError" in process.stderr
    assert "in score" in (tmp_path / "sweep" / "2" / "error.txt").read_text()
    [threads] = {int(file.read_text()) for file in tmp_path.glob("threads-*")}
    assert threads == usable_cores() // min(usable_cores(), 5)


@pytest.mark.slow
def test_a_bad_config_is_named_before_any_training(tmp_path):
    process = sweep(tmp_path, "attack=lira", "attack.n_shadows=2,1")
    assert (process.returncode, trained(tmp_path / "sweep")) == (2, {0: 3})
    assert process.stderr.index("attack.n_shadows=1 is not") < process.stderr.index("Preparing")
    typo = sweep(tmp_path, "attack=marginal,lira", "attack.n_shadow=2", name="typo")
    assert (typo.returncode, typo.stderr.count("\n")) == (2, 1)
    assert "Did you mean 'attack.n_shadows'" in typo.stderr
    assert not (tmp_path / "typo").exists()


@two_cores
@pytest.mark.slow
@pytest.mark.extended
def test_submitits_workers_share_one_pool(tmp_path):
    pool = ["attack=lira", "attack.n_shadows=24", "target.iterations=40", "worker=0,1"]
    process = sweep(tmp_path, *pool, "hydra/launcher=submitit_local")
    assert process.returncode == 0, process.stderr
    assert sum(trained(tmp_path / "sweep").values()) == 25
    assert "count once" in process.stdout


def test_work_that_another_process_holds_comes_last(tmp_path):
    order, other = [], sharing.lock_at(tmp_path / "0")
    other.acquire()

    def piece(name):
        with ExitStack() as held:
            sharing.acquire(tmp_path / name, held)
            order.append(name)
        if name == "2":
            other.release()
        return name

    assert sharing.shared_out([lambda name=name: piece(name) for name in "012"]) == list("012")
    assert order == list("120")


def test_while_another_job_has_the_target_this_one_trains_shadows(tmp_path):
    target = CatBoost(iterations=3, hardware=ONE_THREAD)
    run(tmp_path / "first", target=target)
    [entry] = tmp_path.glob("first/v1/models/*/entry.json")
    (models := tmp_path / "cache" / "v1" / "models").mkdir(parents=True)
    holder = (
        "import sys, time, filelock, pathlib; models = pathlib.Path(sys.argv[1]); end = "
        "time.time()+ 60\nwith filelock.FileLock(models / sys.argv[2]):\n print(flush=True)\n "
        "while len(list(models.glob('*/entry.json'))) < 4: time.sleep(0.05); assert time.time() "
        "< end"
    )
    arguments = [sys.executable, "-c", holder, models, f"{entry.parent.name}.lock"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        results = run(tmp_path / "cache", target=target, attacks=[Lira(n_shadows=4)])
    assert (other.returncode, results.summary["models_trained"]) == (0, 5)
    alone = run(tmp_path / "first", target=target, attacks=[Lira(n_shadows=4)])
    assert results.scores.equals(alone.scores)


def test_waiting_for_another_job_is_no_cost_of_the_attack(tmp_path, monkeypatch):
    def slowly(file, held, acquire=sharing.acquire):
        clock[0] += 1000
        return acquire(file, held) + 1000

    clock, real = [0], time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: real() + clock[0])
    monkeypatch.setattr(sharing, "acquire", slowly)
    results = run(tmp_path, target=CatBoost(iterations=2), attacks=[Lira(n_shadows=2)])
    assert clock[0] > 0
    assert 0 < results.summary["attacks"][0]["seconds"] < 1000


@pytest.mark.parametrize(
    ("wanted", "target", "hardware", "expected"),
    [
        (64, Mlp(), Hardware(accelerator="cpu"), Shares(16, 1)),
        (3, Mlp(), Hardware(accelerator="cpu"), Shares(3, 5)),
        (8, Mlp(), Hardware(accelerator="cpu", threads=4), Shares(4, 4)),
        (8, Mlp(), Hardware(), Shares(4, 4, ("2", "3", "6", "7"))),
        (8, Mlp(), Hardware(devices=2), Shares(2, 8, ("2,3", "6,7"))),
        (8, Mlp(), Hardware(devices="all"), Shares(1, 16, ("2,3,6,7",))),
        (5, CatBoost(), Hardware(), Shares(5, 3, ("2", "3", "6", "7", ""))),
    ],
)
def test_no_core_or_gpu_is_given_out_twice(monkeypatch, wanted, target, hardware, expected):
    monkeypatch.setattr(shares, "usable_cores", lambda: 16)
    monkeypatch.setattr(shares, "visible_gpus", lambda: ["2", "3", "6", "7"])
    job = Experiment(dataset=InMemory(blobs()), target=target, attacks=[Marginal()])
    assert Shares.of(wanted, [(job, hardware)]) == expected


def test_a_worker_keeps_the_first_free_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    with sharing.lock_at(tmp_path / "seat0.lock"):
        Shares(3, 1, ("4", "5", "6")).take_gpus(tmp_path)
    Shares(3, 1, ("4", "5", "6")).take_gpus(tmp_path)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "5"


def test_slurms_grant_limits_the_threads(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    assert (Hardware().cores, Hardware(threads=3).cores) == (1, 3)


@pytest.mark.slow
def test_with_a_search_seed_all_seeds_share_its_searches(tmp_path):
    regressor = CatBoostRegressor(iterations=5, hardware=ONE_THREAD)
    fields = {
        "target": CatBoost(iterations=5, search_trials=3, hardware=ONE_THREAD),
        "attacks": [Marginal(), Gaussian(regressor=regressor, search_trials=3)],
    }
    tuned = run(tmp_path, seed=9, **fields).summary["tuned"]
    runs = [run(tmp_path, seed=seed, search_seed=9, **fields) for seed in (0, 1)]
    assert tuned.keys() == {"target", "gaussian regressor"}
    assert [results.summary["tuned"] for results in runs] == [tuned, tuned]
    assert len(list(tmp_path.glob("v1/searches/*/entry.json"))) == 2
    assert not runs[0].scores["role"].equals(runs[1].scores["role"])


def test_an_interrupted_search_goes_on_to_the_same_result(tmp_path):
    def loss(variant, number, prune):
        if number == stop:
            raise KeyboardInterrupt
        tried.append((number, variant))
        value = abs(variant.depth - 3) + variant.learning_rate
        return next((value + 1 for epoch in range(4) if prune(value + 1 / (1 + epoch))), value)

    tried, stop = [], None
    whole, undisturbed = search.search(CatBoost(), loss, 20, 0), tried
    tried, stop = [], 14
    with pytest.raises(KeyboardInterrupt):
        search.search(CatBoost(), loss, 20, 0, tmp_path / "journal")
    stop = None
    assert search.search(CatBoost(), loss, 20, 0, tmp_path / "journal") == whole
    assert tried == undisturbed
