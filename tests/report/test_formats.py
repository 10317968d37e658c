"""What a release stored must open in every later one. Never regenerate tests/fixtures."""

import json
import shutil
import stat

import numpy as np
import pandas as pd
import pytest
import timm
from helpers import ONE_THREAD, ROOT, Kernel, assert_typed, run

from mia.analysis import verdict
from mia.analysis.gate import gate
from mia.attacks.classifier import Classifier
from mia.attacks.gaussian import Gaussian
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.backbones import Backbone, FeatureHead, FineTuned, Frozen
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.attacks.regressors.mlp import MlpRegressor
from mia.attacks.surrogate import Surrogate
from mia.data.records import Records
from mia.data.sources.table import Table
from mia.defenses.dp_sgd import DpSgd
from mia.defenses.memguard import MemGuard
from mia.errors import InputError
from mia.models.boosting import CatBoost
from mia.models.forest import RandomForest
from mia.models.mlp import Mlp
from mia.models.vision.convnets import FastNet
from mia.report.plots import roc_picture
from mia.report.results import Results
from mia.report.table import print_results
from mia.runtime.hardware import Hardware

FORMAT_1 = ROOT / "tests" / "fixtures" / "format_1"
DEFENDED = ROOT / "tests" / "fixtures" / "format_1_defended_images"

# The runs that filled the fixture's cache and folders, on its generated table.
RUNS = {
    "mlp": {
        "target": Mlp(hidden=[4], epochs=5),
        "attacks": [Gaussian(regressor=MlpRegressor(hidden=[4], epochs=3)), Lira(n_shadows=2)],
    },
    "catboost": {
        "target": CatBoost(iterations=3, depth=2),
        "attacks": [Quantile(regressor=CatBoostRegressor(iterations=3, depth=2), n_levels=4)],
    },
    "forest": {"target": RandomForest(n_trees=2, search_trials=2), "attacks": [Marginal()]},
}


def assert_whole(results, folder):
    """Every stored value is there, beside all the keys that today's results have."""

    def holds(upgraded, stored):
        if isinstance(stored, dict):
            return all(holds(upgraded[key], value) for key, value in stored.items())
        if isinstance(stored, list):
            return all(holds(*pair) for pair in zip(upgraded, stored, strict=True))
        return upgraded == stored

    assert holds(results.to_dict(), json.loads((folder / "results.json").read_text()))
    assert_typed(results)


def rerun(cache, name):
    return run(cache, dataset=Table(path=FORMAT_1 / "table.csv"), **RUNS[name])


@pytest.mark.parametrize("name", RUNS)
def test_format_1_results_open_whole(name, tmp_path, capsys):
    results = Results.load(FORMAT_1 / name)
    assert_whole(results, FORMAT_1 / name)
    stored = pd.read_parquet(FORMAT_1 / name / "scores.parquet")
    assert results.scores.to_dict("list") == stored.to_dict("list")
    attack = results.summary["attacks"][0]
    assert results.roc(attack["name"]).auc == pytest.approx(attack["auc"])
    print_results(results)
    assert f"{attack['at_fpr'][0]['calibrated']['tpr']:.2%}" in capsys.readouterr().out
    assert roc_picture(results).startswith(b"\x89PNG")


@pytest.mark.parametrize("name", RUNS)
def test_a_format_1_cache_is_used_as_it_is(name, tmp_path):
    cache = shutil.copytree(FORMAT_1 / "cache", tmp_path / "cache")
    before = set(cache.rglob("*"))
    results = rerun(cache, name)
    assert results.summary["models_trained"] == 0
    assert set(cache.rglob("*")) - {cache / "v1" / "door.lock"} == before
    scores = results.scores.drop(columns=["exposure", "shown"])
    pd.testing.assert_frame_equal(scores, Results.load(FORMAT_1 / name).scores)


@pytest.mark.parametrize("kind", ["models", "regressors"])
def test_format_1_weights_give_their_stored_outputs(kind, tmp_path):
    cache = shutil.copytree(FORMAT_1 / "cache", tmp_path / "cache")
    owners = {folder.name for folder in (cache / "v1" / kind).iterdir()}
    stored = {}
    for folder in (cache / "v1" / "outputs").iterdir():
        if json.loads((folder / "entry.json").read_text())["key"]["entry"] in owners:
            stored[folder] = np.load(folder / "outputs.npy")
            shutil.rmtree(folder)
    assert [rerun(cache, name).summary["models_trained"] for name in RUNS] == [0, 0, 0]
    assert len(stored) >= len(owners) >= 2
    for folder, outputs in stored.items():
        np.testing.assert_allclose(np.load(folder / "outputs.npy"), outputs, atol=1e-5)


def test_results_survive_saving_and_their_scores_are_private(tmp_path):
    results = run(tmp_path, target=CatBoost(iterations=2))
    results.save(tmp_path / "out")
    loaded = Results.load(tmp_path / "out")
    assert_typed(loaded)
    assert (loaded.to_dict(), loaded.curves) == (results.to_dict(), results.curves)
    assert loaded.scores.equals(results.scores)
    assert stat.S_IMODE((tmp_path / "out" / "scores.parquet").stat().st_mode) == 0o600


def test_the_stored_config_is_strict_json_and_holds_no_record(tmp_path):
    config = run(tmp_path, shadow=Kernel(np.inf)).to_dict()["config"]
    assert config["shadow"] == {"type": "Kernel", "sharpness": "inf"}
    assert config["dataset"]["records"]["features"] == "<ndarray>"


def test_missing_or_newer_results_are_refused(tmp_path):
    with pytest.raises(InputError, match="no whole results"):
        Results.load(tmp_path)
    (tmp_path / "results.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        Results.load(tmp_path)


def run_on_images(cache):
    """The run that filled the second fixture, which has what release 0.2.0 added to format 1."""
    return run(
        cache,
        Records.from_labels(np.load(DEFENDED / "pixels.npy"), np.arange(90) % 3),
        target=FastNet(width=2, epochs=2, hardware=Hardware(precision="float32")),
        # Budget 0: the search runs, but another processor's rounding cannot move the scores.
        defense=MemGuard(budget=0, hidden=[4], epochs=20, learning_rate=0.1),
        attacks=[Classifier(network="small", epochs=2, n_shadows=1, shadows="public")],
        informed=False,
        fpr=[0.1],
    )


def test_a_format_1_cache_of_a_defended_image_network_is_used(tmp_path, capsys):
    cache = shutil.copytree(DEFENDED / "cache", tmp_path / "cache")
    stored, results = Results.load(DEFENDED / "results"), run_on_images(cache)
    assert results.summary["models_trained"] == 0
    np.testing.assert_allclose(results.scores["score"], stored.scores["score"], atol=1e-4)
    assert_whole(stored, DEFENDED / "results")
    print_results(stored)
    assert "Defense: memguard" in capsys.readouterr().out

    before = {f: np.load(f) for f in cache.glob("v1/steady_outputs/*/outputs.npy")}
    shutil.rmtree(cache / "v1" / "steady_outputs")
    assert (run_on_images(cache).summary["models_trained"], len(before)) == (0, 1)
    for file, outputs in before.items():
        np.testing.assert_allclose(np.load(file), outputs, atol=1e-4)


def test_a_stored_audit_opens_whole_and_gives_its_verdict_again(capsys):
    results = Results.load(FORMAT_1.with_name("format_1_audit"))
    assert list(results.scores)[5:] == ["group_p_value", "fold", "id"]
    assert results.scores["id"].nunique() == 120
    assert_whole(results, FORMAT_1.with_name("format_1_audit"))
    stored = results.summary
    again = verdict.concluded(stored, results.scores)
    assert again["verdict"]["outcome"] == stored["verdict"]["outcome"]
    assert again["epsilon"]["lower_bound"] == pytest.approx(stored["epsilon"]["lower_bound"])
    assert gate(again, 0.2)["outcome"] == stored["gate"]["outcome"]
    assert stored["verdict"]["message"] in results.to_html()
    print_results(results)
    assert f"Gate: {stored['gate']['outcome']}" in capsys.readouterr().out


def test_the_table_shows_an_attacks_own_threshold_and_its_loss(tmp_path, capsys):
    print_results(results := run(tmp_path))
    [at] = results.summary["attacks"][0]["at_fpr"]
    [line] = [line for line in capsys.readouterr().out.splitlines() if "native" in line]
    assert line.split()[-2:] == [f"{at['native']['fpr']:.2%}", f"{at['pinball_loss']:.4f}"]


def test_a_stored_audit_of_people_opens_whole(capsys):
    folder = FORMAT_1.with_name("format_1_people")
    results, stored = Results.load(folder), json.loads((folder / "results.json").read_text())
    assert_whole(results, folder)
    assert list(results.scores)[5:] == ["group_p_value", "fold", "person", "row_score", "id"]
    assert results.roc("base").auc == pytest.approx(stored["attacks"][1]["auc"])
    assert gate(stored, 0.3)["outcome"] == stored["gate"]["outcome"]
    print_results(results)
    for text in (capsys.readouterr().out, results.to_html()):
        assert "a very rare value of ward" in text


NETWORKS = FORMAT_1.with_name("format_1_networks")


default_cfgs = {"fixture_net": timm.get_pretrained_cfg("test_convnext").to_dict()}  # timm reads it


@timm.models.register_model
def fixture_net(pretrained=False, pretrained_cfg=None, pretrained_cfg_overlay=None, **options):
    """Small enough that its weights can be committed."""
    options.pop("cache_dir", None)
    return timm.models.convnext._create_convnext(
        "test_convnext", depths=(1, 1, 1, 1), dims=(4, 4, 4, 4), **options
    )


@pytest.fixture
def network_runs(monkeypatch):
    """The runs that filled the fixture of evidence, backbones, regressors and private models."""
    monkeypatch.chdir(NETWORKS)  # the path of the weights is part of the key
    exact = Hardware(threads=1, precision="float32")
    net = {"name": "fixture_net", "weights": "backbone.safetensors", "image_size": 32}
    net["hardware"] = exact
    table = {"dataset": Table(path=FORMAT_1 / "table.csv")}
    images = {
        "records": Records.from_labels(np.load(DEFENDED / "pixels.npy"), np.arange(90) % 3),
        "target": FastNet(width=2, epochs=1, hardware=exact),
        "fpr": [0.1],
    }
    regressors = [
        Frozen(head=FeatureHead(hidden=[4], epochs=2, hardware=ONE_THREAD), **net),
        FineTuned(hidden=[4], epochs=1, **net),
    ]
    return {
        "evidence": table | {"target": RandomForest(n_trees=2), "attacks": [Learned(n_shadows=2)]},
        "private_table": table | {"target": Mlp(hidden=[4], epochs=2), "defense": DpSgd()},
        "private_images": images | {"defense": DpSgd()},
        "backbone": images | {"attacks": [Surrogate(backbone=Backbone(**net), contrast=False)]},
        "regressors": images | {"attacks": [Gaussian(regressor=each) for each in regressors]},
    }


@pytest.mark.parametrize("name", sorted(file.stem for file in NETWORKS.glob("*.parquet")))
def test_stored_evidence_backbones_and_private_models_are_used_as_they_are(
    name, network_runs, tmp_path, monkeypatch
):
    monkeypatch.setattr("mia.attacks.surrogate.neighbours.VERSION", 1)
    cache = shutil.copytree(NETWORKS / "cache", tmp_path / "cache")
    before = set(cache.rglob("entry.json"))
    results = run(cache, **network_runs[name])
    assert set(cache.rglob("entry.json")) == before
    stored = pd.read_parquet(NETWORKS / f"{name}.parquet")["score"]
    np.testing.assert_allclose(results.scores["score"], stored, atol=0.02 * stored.std())


def test_newer_evidence_is_worked_out_from_the_stored_models(network_runs, tmp_path):
    cache = shutil.copytree(NETWORKS / "cache", tmp_path / "cache")
    results = run(cache, **network_runs["evidence"])
    assert results.summary["models_trained"] == 0
    fresh = run(tmp_path / "empty", **network_runs["evidence"])
    np.testing.assert_allclose(results.scores["score"], fresh.scores["score"], atol=1e-6)


@pytest.mark.parametrize("name", ["private_table", "private_images", "regressors"])
def test_stored_backbones_and_private_models_give_their_stored_outputs(
    name, network_runs, tmp_path
):
    cache = shutil.copytree(NETWORKS / "cache", tmp_path / "cache")
    for entry in cache.glob("v1/outputs/*/entry.json"):
        stored, asked = entry.with_name("outputs.npy"), entry.parent.with_suffix(".before")
        stored.rename(asked)
    assert run(cache, **network_runs[name]).summary["models_trained"] == 0
    again = list(cache.glob("v1/outputs/*/outputs.npy"))
    compared = [file for file in again if file.parent.with_suffix(".before").exists()]
    assert len(compared) >= 2
    for file in compared:
        np.testing.assert_allclose(
            np.load(file), np.load(file.parent.with_suffix(".before")), atol=1e-4
        )


TASKS = ROOT / "tests" / "fixtures" / "format_1_tasks"
TASK_TARGETS = {
    "mlp": Mlp(hidden=[3], epochs=3),
    "catboost": CatBoost(iterations=2, depth=2),
    "forest": RandomForest(n_trees=2, max_depth=3),
}


def run_on_task(cache, task, target):
    """The runs that filled the fixture of what release 0.6.0 added to format 1."""
    table = np.load(TASKS / "table.npy")
    labels = table[:, 3:] * [1, 100] if task == "regression" else table[:, 3:] > 0
    records = Records.from_labels(table[:, :3], labels, task)
    return run(cache, records, target=TASK_TARGETS[target], fpr=[0.1], export_shadows=True)


@pytest.mark.parametrize("target", TASK_TARGETS)
@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_stored_models_of_other_tasks_give_their_stored_outputs(task, target, tmp_path):
    cache = shutil.copytree(TASKS / "cache", tmp_path / "cache")
    stored, results = Results.load(TASKS / f"{task}_{target}"), run_on_task(cache, task, target)
    assert_whole(stored, TASKS / f"{task}_{target}")
    assert results.summary["models_trained"] == 0
    np.testing.assert_allclose(
        results.shadows["target_outputs"], stored.shadows["target_outputs"], 1e-5, 1e-5
    )
    np.testing.assert_allclose(results.scores["score"], stored.scores["score"], atol=1e-3)
