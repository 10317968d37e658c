import dataclasses
import json
import multiprocessing
import os
import stat
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import EVERY_ATTACK, ONE_THREAD, Kernel, blobs, loans, run

from mia.attacks.gaussian import Gaussian
from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.data.records import Records
from mia.data.split import RandomSplit
from mia.errors import MiaError
from mia.lab.cache import Cache
from mia.models.boosting import CatBoost
from mia.models.forest import RandomForest
from mia.models.mlp import Mlp
from mia.settings import settings

MLP = Mlp(hidden=[8], epochs=3, hardware=ONE_THREAD)
TREES = CatBoost(iterations=5, hardware=ONE_THREAD)
TARGETS = pytest.mark.parametrize(
    "target", [MLP, TREES, RandomForest(n_trees=4)], ids=lambda target: type(target).__name__
)


def trained(results):
    return results.summary["models_trained"]


def entries(cache):
    return {path: path.stat().st_mtime_ns for path in cache.glob("v1/*/*/entry.json")}


@TARGETS
@pytest.mark.slow
def test_the_same_seed_gives_the_same_scores_and_a_repeat_computes_nothing(tmp_path, target):
    first = run(tmp_path / "a", target=target, attacks=EVERY_ATTACK)
    written = entries(tmp_path / "a")
    repeated = run(tmp_path / "a", target=target, attacks=EVERY_ATTACK)
    assert (trained(first), trained(repeated)) == (5, 0)
    assert entries(tmp_path / "a") == written
    assert repeated.scores.equals(first.scores)
    assert repeated.curves == first.curves
    assert run(tmp_path / "b", target=target, attacks=EVERY_ATTACK).scores.equals(first.scores)


@TARGETS
@pytest.mark.slow
def test_more_shadows_train_only_the_new_ones_and_change_none(tmp_path, target):
    steps = [run(tmp_path / "a", target=target, attacks=[Lira(n_shadows=n)]) for n in (4, 8, 9, 11)]
    assert list(map(trained, steps)) == [5, 4, 1, 2]
    at_once = run(tmp_path / "b", target=target, attacks=[Lira(n_shadows=11)])
    assert at_once.scores.equals(steps[-1].scores)
    assert trained(run(tmp_path / "a", target=target, attacks=[OfflineLira(n_shadows=7)])) == 0


def edited(feature=0.0, label=0):
    """The usual records, with one member changed."""
    records = blobs()
    row = RandomSplit().apply(records, 0).member.ids[0]
    records.features[row, 0] += feature
    records.labels[row] = (records.labels[row] + label) % 3
    return records


@pytest.mark.parametrize(
    "change",
    [
        {"records": edited(feature=1e-3)},
        {"records": edited(label=1)},
        {"seed": 1},
        {"split": RandomSplit(member=0.31)},
        {"split": RandomSplit(nonmember=0.14, calibration=0.16)},
        {"split": RandomSplit(public=0.3)},
        {"target": dataclasses.replace(TREES, depth=2)},
        {"target": dataclasses.replace(TREES, l2_leaf_reg=3.001)},
        {"shadow": MLP},
        {"attacks": [dataclasses.replace(EVERY_ATTACK[2], use_label=False)]},
        {"attacks": [dataclasses.replace(EVERY_ATTACK[2], signal="log_odds")]},
        {"attacks": [dataclasses.replace(EVERY_ATTACK[2], validation=0.3)]},
        {"attacks": [dataclasses.replace(EVERY_ATTACK[1], n_levels=5)]},
        {"attacks": [Gaussian()]},
    ],
    ids=lambda change: next(iter(change)),
)
@pytest.mark.slow
def test_a_warm_cache_never_changes_a_result(tmp_path, change):
    usual = {"target": TREES, "attacks": EVERY_ATTACK}
    run(tmp_path / "warm", **usual)
    before = entries(tmp_path / "warm")
    warm, cold = (run(tmp_path / name, **usual | change) for name in ("warm", "cold"))
    assert warm.scores.equals(cold.scores)
    if change.get("split") != RandomSplit(nonmember=0.14, calibration=0.16):  # same candidates
        assert len(entries(tmp_path / "warm")) > len(before)


def test_new_training_code_retrains(tmp_path, monkeypatch):
    run(tmp_path, target=TREES)
    monkeypatch.setattr(CatBoost, "version", CatBoost.version + 1)
    assert trained(run(tmp_path, target=TREES)) == 1


def test_fingerprints_see_the_text_in_a_frame():
    def prepared(**renamed):
        frame = loans()
        labels = frame.pop("default")
        frame["city"] = frame["city"].replace(renamed).astype("category")
        return Records.from_labels(frame, labels).fingerprint

    assert prepared() == prepared() != prepared(Oslo="Osaka")


class Subclass(CatBoost):
    pass


@settings
class Weighted(CatBoost):
    weights: np.ndarray
    version = 1


@pytest.mark.parametrize(
    "target",
    [Kernel(), Subclass(iterations=2), Weighted(iterations=2, weights=np.ones(5000))],
    ids=lambda target: type(target).__name__,
)
def test_what_cannot_be_fingerprinted_is_never_cached(tmp_path, target):
    assert [trained(run(tmp_path, target=target)) for _ in range(2)] == [1, 1]
    assert not entries(tmp_path)


def test_attacks_share_even_the_shadows_that_cannot_be_cached(tmp_path):
    attacks = [Lira(n_shadows=4), OfflineLira(n_shadows=6), Lira(n_shadows=2)]
    assert trained(run(tmp_path, target=Kernel(), attacks=attacks)) == 1 + 6


def flip_last_byte(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize("name", ["weights.safetensors", "outputs.npy", "entry.json"])
@pytest.mark.parametrize("damage", [Path.unlink, flip_last_byte, lambda file: os.truncate(file, 9)])
def test_damaged_entries_are_recomputed(tmp_path, name, damage):
    whole = run(tmp_path, target=MLP)
    files = list(tmp_path.rglob(name))
    assert files
    for file in files:
        damage(file)
    again = run(tmp_path, target=MLP)
    assert again.scores.equals(whole.scores)
    assert trained(again) == (name != "outputs.npy")
    assert trained(run(tmp_path, target=MLP)) == 0


def test_cost_includes_what_the_cache_saved(tmp_path):
    run(tmp_path, target=TREES, attacks=[Lira(n_shadows=2)])
    for file in tmp_path.glob("v1/models/*/entry.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"seconds": 1000}))
    [attack] = run(tmp_path, target=TREES, attacks=[Lira(n_shadows=2)]).summary["attacks"]
    # Two shadows, and not the target.
    assert 2000 <= attack["seconds"] - attack["seconds_in_this_run"] < 3000


def test_a_stack_costs_the_same_however_it_was_filled(tmp_path):
    def saved(n_shadows):
        [attack] = run(tmp_path, target=MLP, attacks=[Lira(n_shadows=n_shadows)]).summary["attacks"]
        for file in tmp_path.glob("v1/models/*/entry.json"):
            file.write_text(json.dumps(json.loads(file.read_text()) | {"seconds": 1000}))
        return (attack["seconds"] - attack["seconds_in_this_run"]) // 1000

    assert [saved(n) for n in (2, 4, 6, 8, 8, 2)] == [0, 0, 1, 1, 2, 1]


@TARGETS
def test_files_are_private_and_run_no_code(tmp_path, target):
    run(tmp_path, target=target, attacks=[Lira(n_shadows=2)])
    paths = [tmp_path / "v1", *(tmp_path / "v1").rglob("*")]
    assert not [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]
    suffixes = {path.suffix for path in paths if path.is_file()}
    assert suffixes <= {".json", ".npy", ".npz", ".safetensors", ".cbm", ".lock"}
    for path in tmp_path.rglob("*.npz"):
        assert dict(np.load(path, allow_pickle=False))


def test_a_failed_write_leaves_no_entry(tmp_path):
    def save_half(folder):
        (folder / "first").write_text("1")
        raise OSError("disk full")

    cache = Cache(tmp_path)
    with pytest.raises(MiaError, match="disk full"):
        cache.get("things", {}, lambda: save_half)
    entry = cache.get("things", {}, lambda: lambda folder: (folder / "second").write_text("2"))
    assert entry.fresh
    assert {file.name for file in entry.folder.iterdir()} == {"second", "entry.json"}


def compute_shared_entries(root, keys, barrier):
    def compute():
        with (root / "computed").open("a") as log:
            log.write("x")
        time.sleep(0.3)
        return [lambda folder: (folder / "value").write_text("42")] * len(keys)

    barrier.wait()
    for entry in Cache(root).get_many("things", keys, compute):
        assert (entry.folder / "value").read_text() == "42"


@pytest.mark.slow
def test_processes_that_share_a_cache_compute_once(tmp_path):
    context, keys = multiprocessing.get_context("spawn"), [{"n": 1}, {"n": 2}]
    barrier = context.Barrier(3)
    workers = [
        context.Process(target=compute_shared_entries, args=(tmp_path, order, barrier))
        for order in (keys, keys[::-1], keys)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(120)
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    assert (tmp_path / "computed").read_text() == "x"
