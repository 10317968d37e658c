import os
import time

import pytest
from helpers import ONE_THREAD, mia, run

from mia.attacks.lira import Lira
from mia.lab.lab import Lab
from mia.models.boosting import CatBoost

TARGET = CatBoost(iterations=2, hardware=ONE_THREAD)


def fill(cache, seed=0):
    return run(cache, target=TARGET, attacks=[Lira(n_shadows=2)], seed=seed)


def entries(cache):
    return set(cache.glob("v1/*/*/entry.json"))


def bytes_in(cache):
    return sum(file.stat().st_size for file in cache.glob("v1/*/*/*"))


def age(cache, days):
    for file in entries(cache):
        os.utime(file.parent, (time.time() - days * 86400,) * 2)


def test_list_and_size(tmp_path):
    fill(tmp_path)
    lines = mia("cache", "list", "--cache-dir", tmp_path, "--kind", "models").output.splitlines()
    assert [line.split()[-1] for line in lines] == ["Recipe", *["CatBoost"] * 3]
    total = mia("cache", "size", "--cache-dir", tmp_path).output.splitlines()[-1].split()
    assert total[1:4] == [str(len(entries(tmp_path))), f"{bytes_in(tmp_path) / 1000:.1f}", "kB"]
    assert "0 bytes" in mia("cache", "size").output  # a new user's


def test_a_plain_prune_removes_only_what_verify_finds_and_litter(tmp_path):
    whole = fill(tmp_path)
    assert mia("cache", "verify", "--cache-dir", tmp_path).exit_code == 0
    before, [victim, *_] = entries(tmp_path), tmp_path.glob("v1/models/*/model.cbm")
    os.truncate(victim, 10)
    models = victim.parent.parent
    (litter := models / f"{'a' * 32}.partial").mkdir()
    kept = [models / "notes.txt", models / f"{'a' * 32}.checkpoint"]
    for file in kept:
        file.write_text("mine")
    verified = mia("cache", "verify", "--cache-dir", tmp_path)
    assert (verified.exit_code, str(victim.parent) in verified.output) == (3, True)
    assert mia("cache", "prune", "--cache-dir", tmp_path).exit_code == 0
    assert before - entries(tmp_path) == {victim.with_name("entry.json")}
    assert [path.exists() for path in (litter, *kept)] == [False, True, True]
    assert fill(tmp_path).scores.equals(whole.scores)


@pytest.mark.parametrize("by", ["age", "size"])
def test_what_was_used_last_stays(tmp_path, by):
    fill(tmp_path)
    first, size = entries(tmp_path), bytes_in(tmp_path)
    fill(tmp_path, seed=1)
    age(tmp_path, days=10)
    fill(tmp_path)
    option = ["--older-than", 7] if by == "age" else ["--max-size", f"{size}b"]
    assert "Would" in mia("cache", "prune", "--cache-dir", tmp_path, *option, "--dry-run").output
    assert entries(tmp_path) > first
    mia("cache", "prune", "--cache-dir", tmp_path, *option)
    assert entries(tmp_path) == first


def test_pruning_one_kind_keeps_the_models(tmp_path):
    fill(tmp_path)
    mia("cache", "prune", "--cache-dir", tmp_path, "--kind", "outputs")
    assert {file.parent.parent.name for file in entries(tmp_path)} == {"models"}
    assert fill(tmp_path).summary["models_trained"] == 0


def test_nothing_is_pruned_under_a_run(tmp_path):
    fill(tmp_path)
    before = entries(tmp_path)
    with Lab(tmp_path).in_use():
        refused = mia("cache", "prune", "--cache-dir", tmp_path, "--max-size", "0")
    assert (refused.exit_code, entries(tmp_path)) == (3, before)
    mia("cache", "prune", "--cache-dir", tmp_path, "--max-size", "0")
    assert not entries(tmp_path)


@pytest.mark.parametrize(
    "option",
    ["--max-size=20", "--max-size=1,5GB", "--max-size=3 cows", "--kind=model", "--older-than=-1"],
)
def test_an_unclear_option_removes_nothing(tmp_path, option):
    fill(tmp_path)
    before = entries(tmp_path)
    assert mia("cache", "prune", "--cache-dir", tmp_path, option).exit_code == 2
    assert entries(tmp_path) == before
