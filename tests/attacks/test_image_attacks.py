import dataclasses
import json
import re
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from helpers import ONE_THREAD, Kernel, blobs, command, run, run_py
from hypothesis import given
from hypothesis import strategies as st
from image_files import patterns, write_folder
from safetensors.torch import save_file

from mia.analysis.findings import unrelated_weights
from mia.attacks.entropy import Entropy
from mia.attacks.gaussian import Gaussian
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.attacks.marginal import Marginal
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.backbones import Backbone, FeatureHead, FineTuned, Frozen
from mia.attacks.regressors.embedder import Embedder
from mia.attacks.regressors.fine_tuning import FineTuning
from mia.attacks.rmia import Rmia
from mia.attacks.signals import tempered_log_confidence
from mia.attacks.surrogate import Surrogate
from mia.data.member_list import ListedSplit
from mia.data.records import Records
from mia.data.sources.image_folder import ImageFolder
from mia.data.split import OfficialSplit, RandomSplit
from mia.errors import InputError, MiaError
from mia.lab import reduced
from mia.lab.handles import MemoryModel, signal_of
from mia.lab.lab import Lab
from mia.models.boosting import CatBoost
from mia.models.mlp import Mlp
from mia.models.vision.convnets import Cnn32, FastNet, ResNet, Timm
from mia.runtime.hardware import Hardware
from mia.tasks.classification import Classification
from mia.tasks.confidence import hinge, is_correct, log_odds
from mia.training.families import Normal, QuantileGrid
from mia.training.regression import SignalData

TWO_PROCESSES = Hardware(accelerator="cpu", devices=2, precision="float32")
SMALL_NET = FastNet(width=4, epochs=2, batch_size=32, hardware=ONE_THREAD)
HEAD = FeatureHead(hidden=[16], epochs=3, hardware=ONE_THREAD)


def images(n=200, **options):
    return Records.from_labels(*patterns(n, **options))


def auc(results, position=0):
    return results.summary["attacks"][position]["auc"]


def kinds(results):
    return {finding["kind"] for finding in results.summary["findings"]}


@pytest.fixture
def backbone(tmp_path):
    """The settings of a tiny backbone that needs no download."""
    torch.manual_seed(0)
    save_file(timm.create_model("test_convnext").state_dict(), file := tmp_path / "b.safetensors")
    return {"name": "test_convnext", "weights": file, "image_size": 32, "hardware": ONE_THREAD}


@dataclass(frozen=True)
class Brightness:
    """Learns nothing, and is surer of brighter images."""

    def fit(self, records, seed):
        return self

    def logits(self, records):
        pixels = records.features
        pixels = pixels if isinstance(pixels, np.ndarray) else pixels.pixels()
        left_half = pixels[:, :, : pixels.shape[2] // 2].mean(axis=(1, 2, 3))
        return np.eye(len(records.classes))[records.labels] * left_half[:, None]


@pytest.mark.slow
def test_a_network_that_memorises_noise_is_caught_and_the_fpr_holds(tmp_path):
    rng = np.random.default_rng(0)
    noise = rng.integers(256, size=(700, 16, 16, 3), dtype=np.uint8)
    results = run(
        tmp_path,
        Records.from_labels(noise, rng.integers(4, size=700)),
        target=dataclasses.replace(SMALL_NET, width=8, epochs=12, augment=False),
        attacks=[Lira(n_shadows=2, queries=1), OfflineLira(n_shadows=2), Marginal()],
    )
    for attack in results.summary["attacks"]:
        assert attack["auc"] > 0.8
        assert attack["at_fpr"][0]["calibrated"]["fpr"] < 0.15


def test_a_darker_test_set_does_not_pass_for_leakage(tmp_path):
    write_folder(tmp_path / "data" / "train", *patterns(600))
    pixels, labels = patterns(100, seed=1)
    write_folder(tmp_path / "data" / "val", pixels // 2, labels)
    common = {"dataset": ImageFolder(path=tmp_path / "data"), "target": Brightness()}
    default = run(tmp_path, split=RandomSplit(member=0.5), **common)
    assert (abs(auc(default) - 0.5) < 0.1, "shift" in kinds(default)) == (True, False)
    official = run(tmp_path, split=OfficialSplit(), **common)
    assert (auc(official) > 0.95, "shift" in kinds(official)) == (True, True)
    from_val = official.scores["file"].str.startswith("val/")
    assert from_val.equals(official.scores["role"] != "member")


def test_every_role_gets_the_same_views(tmp_path):
    records = images()
    for queries, columns in [(1, slice(8)), (None, slice(16))]:
        results = run(tmp_path, records, target=Brightness(), attacks=[Marginal(queries=queries)])
        expected = records.features[results.scores["record"], :, columns].mean(axis=(1, 2, 3))
        np.testing.assert_allclose(results.scores["score"], expected)


@given(st.integers(23, 60), st.floats(1e-3, 1e3), st.booleans(), st.integers(0, 99))
def test_reduced_logits_keep_the_signals(n_classes, scale, tied, seed):
    rng = np.random.default_rng(seed)
    logits, labels = rng.normal(size=(20, n_classes)), rng.integers(n_classes, size=20)
    logits = (scale * (logits.round() if tied else logits)).astype(np.float32)
    back = reduced.expand(reduced.reduce(logits, labels), labels, n_classes)
    np.testing.assert_array_equal(hinge(back, labels), hinge(logits, labels))
    np.testing.assert_allclose(log_odds(back, labels), log_odds(logits, labels), atol=1e-5)


def test_large_outputs_are_stored_reduced_and_give_the_same_results(tmp_path, monkeypatch):
    settings = {"target": SMALL_NET, "attacks": [Marginal(), Lira(n_shadows=2)]}
    whole = run(tmp_path, images(n_classes=50), **settings)
    monkeypatch.setattr(reduced, "MAX_WHOLE", 100)
    monkeypatch.setattr("mia.lab.handles._LOGITS_PER_BLOCK", 1500)
    small = run(tmp_path, images(n_classes=50), **settings)
    assert {np.load(f).shape[1] for f in tmp_path.glob("v1/reduced_outputs/*/*.npy")} == {22}
    np.testing.assert_allclose(small.scores["score"], whole.scores["score"], atol=1e-2)
    assert small.summary["target"] == whole.summary["target"]


@dataclass(frozen=True)
class Listed:
    """Answers each record with its row of a table."""

    table: np.ndarray

    def logits(self, records):
        return self.table[records.ids]


@pytest.mark.parametrize(
    ("signal", "is_kept"),
    [
        (hinge, True),
        (log_odds, True),
        (partial(tempered_log_confidence, Classification(), 1), True),
        (partial(Rmia(temperature=1)._confidence, Classification()), True),
        (partial(tempered_log_confidence, Classification(), 2), False),
        (partial(Rmia(confidence="taylor")._confidence, Classification()), False),
        (partial(Entropy()._certainty, Classification()), False),
        (partial(Entropy(metric="plain")._certainty, Classification()), False),
        (Classification().summary, False),
        (is_correct, False),  # among many tied logits, reducing may move the first
    ],
)
def test_a_signal_is_the_same_in_a_query_of_any_size(signal, is_kept, monkeypatch):
    records, rng = images(n_classes=50), np.random.default_rng(0)
    table = rng.normal(0, 2, (200, 50)).astype(np.float32)
    model, asked = MemoryModel(None, Listed(table), 0), []
    monkeypatch.setattr(reduced, "MAX_WHOLE", 20 * 50)
    monkeypatch.setattr("mia.lab.handles._LOGITS_PER_QUERY", 60 * 50)

    def spy(self, method, part, outputs=MemoryModel._outputs):
        asked.append((method, len(part)))
        return outputs(self, method, part)

    monkeypatch.setattr(MemoryModel, "_outputs", spy)
    many = signal_of(model, records, signal)
    whole = [("logits", size) for size in (60, 60, 60, 20)]
    assert asked == ([("reduced_logits", 200)] if is_kept else whole)
    np.testing.assert_array_equal(signal_of(model, records.take(slice(10)), signal), many[:10])
    np.testing.assert_allclose(many, signal(table, records.labels), rtol=1e-6, atol=1e-6 * is_kept)


def task_of(family, n=160):
    """The signal is the image's brightness, plus noise."""
    records = images(n, n_classes=8)
    signal = records.features.mean(axis=(1, 2, 3)) + np.random.default_rng(0).normal(size=n)
    train, validation = slice(41, None), slice(41)
    parts = records.take(train), signal[train], records.take(validation), signal[validation]
    return SignalData(*parts, family, use_label=False)


def marginal_loss(task):
    signal = task.train_signal
    outputs = np.tile([signal.mean(), np.log(signal.std())], (len(task.validation), 1))
    return dataclasses.replace(task, family=Normal()).validation_loss(outputs)


@pytest.mark.parametrize("family", [Normal(), QuantileGrid(6)])
@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.slow
def test_a_backbone_learns_the_signal(family, frozen, backbone, tmp_path):
    task, training = task_of(family), {"epochs": 10, "learning_rate": 0.003, "hidden": [32]}
    head = FeatureHead(batch_size=16, hardware=ONE_THREAD, **training)
    recipe = Frozen(head=head, **backbone) if frozen else FineTuned(**training, **backbone)
    lab = Lab(tmp_path)
    loss = task.validation_loss(lab.regress("r", recipe, task, 0, 0).predict(task.validation))
    assert loss < 0.7 * marginal_loss(task)
    assert loss == pytest.approx(min(lab.ledger.curves["r"]["validation_loss"]), rel=1e-3)


def test_fine_tuning_that_does_not_help_ends_at_the_marginal_distribution(backbone):
    task = task_of(Normal())
    recipe = FineTuned(learning_rate=0.5, epochs=9, patience=2, **backbone)
    fitted = recipe.regress(task, 0)
    assert len(fitted.curves["validation_loss"]) == 2
    loss = task.validation_loss(fitted.predict(task.validation))
    assert loss == pytest.approx(marginal_loss(task))


def test_frozen_features_are_computed_once_for_all_attacks_and_trials(
    backbone, tmp_path, monkeypatch
):
    seen, predict = [], Embedder.predict
    monkeypatch.setattr(Embedder, "predict", lambda e, r: seen.append(len(r)) or predict(e, r))
    regressor = Frozen(head=HEAD, **backbone)
    attacks = [Quantile(regressor=regressor), Gaussian(regressor=regressor, search_trials=3)]
    results = run(tmp_path, images(), target=Brightness(), attacks=attacks)
    assert sum(seen) == 200 + len(attacks)  # each attack tries one image before any training
    assert results.summary["tuned"]["gaussian regressor"]["type"] == "FeatureHead"


@pytest.mark.slow
def test_the_search_prunes_poor_trials_and_improves_a_poor_recipe(backbone, tmp_path, monkeypatch):
    lengths, finish = [], FineTuning.run
    monkeypatch.setattr(FineTuning, "run", lambda t, f: finish(t, f) or lengths.append(t.epoch))
    task = task_of(Normal(), n=110)
    recipe = FineTuned(learning_rate=1e-7, epochs=5, search_epochs=3, **backbone)
    fitted = Lab(tmp_path).regress("r", recipe, task, seed=0, trials=7)
    *trials, final = lengths
    assert (len(trials), max(trials), min(trials), final) == (7, 3, 1, 5)
    assert task.validation_loss(fitted.predict(task.validation)) < 0.9 * marginal_loss(task)


def test_a_trained_target_is_audited_with_its_members(tmp_path):
    folder = write_folder(tmp_path / "data", *patterns(120))
    members = ImageFolder(path=folder).load(None).take(slice(0, 120, 3))
    torch.save(SMALL_NET.fit(members, 0).module.state_dict(), tmp_path / "model.pt")
    (tmp_path / "list").write_text("\n".join(map(str, members.features.files)))
    settings = {
        "dataset": ImageFolder(path=folder),
        "target": dataclasses.replace(SMALL_NET, weights=tmp_path / "model.pt"),
        "attacks": [Lira(n_shadows=3)],
    }
    results = run(tmp_path, split=ListedSplit(members=tmp_path / "list"), **settings)
    assert results.scores.query("role == 'member'")["record"].tolist() == members.ids.tolist()
    assert (results.summary["models_trained"], "shadow_mismatch" in kinds(results)) == (3, True)
    with pytest.raises(InputError, match="split=listed"):
        run(tmp_path, **settings)


def test_weights_that_are_unrelated_to_their_members_are_misread():
    records = blobs(2000)
    right = Kernel().fit(blobs(seed=1), 0)
    wrong = SimpleNamespace(logits=lambda batch: batch.features[:, 3:])
    [finding] = unrelated_weights(records, wrong)
    assert (finding["kind"], unrelated_weights(records, right)) == ("misread", [])


def test_recipes_for_tables_take_pixels_in_memory(tmp_path):
    for target in (Mlp(epochs=5, hardware=ONE_THREAD), CatBoost(iterations=5, depth=2)):
        assert run(tmp_path, images(), target=target).summary["target"]["test_accuracy"] > 0.8


def test_a_part_that_cannot_work_is_refused_before_any_training(tmp_path, monkeypatch):
    monkeypatch.setattr(Lab, "fit", lambda *_: pytest.fail("trained"))
    folder = {"dataset": ImageFolder(path=write_folder(tmp_path / "data", *patterns(90)))}
    for settings, message in [
        (folder | {"attacks": [Quantile()]}, "regressor=frozen"),
        (folder | {"shadow": Mlp()}, "target=resnet18"),
        (folder | {"shadow": Timm(name="nothing")}, "timm has no model"),
        (folder | {"attacks": [Gaussian(regressor=Frozen(name="nothing"))]}, "timm has no model"),
        ({"shadow": ResNet()}, "takes images"),
        ({"attacks": [Gaussian(regressor=Frozen())]}, "takes images"),
        ({"attacks": [Lira(queries=2)]}, "needs images"),
    ]:
        with pytest.raises(InputError, match=message):
            run(tmp_path, blobs(), **settings)


@pytest.fixture
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.mark.slow
def test_two_processes_train_the_model_that_one_does(backbone, loopback):
    """Without batch norm, the mean of two half batches' gradients is the whole batch's."""
    task = task_of(QuantileGrid(4), n=41 + 64)
    one = FineTuned(
        **backbone | {"hardware": Hardware(precision="float32")}, epochs=2, augment=True
    )
    two = dataclasses.replace(one, hardware=TWO_PROCESSES)
    alone, together = (recipe.regress(task, 0) for recipe in (one, two))
    for name, curve in alone.curves.items():
        np.testing.assert_allclose(together.curves[name], curve, rtol=1e-3)
    expected = alone.predict(task.validation)
    assert expected[:, 0].std() > 0.01
    np.testing.assert_allclose(together.predict(task.validation), expected, atol=2e-3)


@pytest.mark.slow
@pytest.mark.extended
def test_an_error_in_the_processes_arrives_as_it_is(loopback):
    recipe = Cnn32(pools=1, learning_rate=1e6, batch_size=8, hardware=TWO_PROCESSES)
    with pytest.raises(MiaError, match=r"^Training diverged in epoch \d+\. Lower"):
        recipe.fit(images(), 0)


@pytest.mark.slow
@pytest.mark.extended
def test_ddp_in_joblibs_workers_gives_each_record_one_score(tmp_path, loopback):
    write_folder(tmp_path / "images", *patterns(211))
    process = command(
        *("-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "worker=0,1"),
        *("dataset=image_folder", "dataset.path=images", "attack=marginal", "hydra.sweep.dir=out"),
        *("trainer=ddp", "trainer.devices=2", "trainer.workers=1"),
        *("target.width=4", "target.batch_size=16"),
        cwd=tmp_path,
    )
    assert process.returncode == 0, process.stderr
    assert not re.search("distributed|Warning", process.stderr)
    scores = pd.read_parquet(tmp_path / "out" / "1" / "scores.parquet")
    assert len(scores) == scores["record"].nunique() == scores["file"].nunique() == 105 + 21 + 21
    results = json.loads((tmp_path / "out" / "1" / "results.json").read_text())
    assert results["target"]["test_accuracy"] > 0.9


@pytest.mark.slow
def test_the_headline_command_on_real_photos(imagenette, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    process = run_py(
        *("attack=quantile", "dataset=imagenet", f"data_dir={imagenette.parent}"),
        *("experiment=small", "split.subset=400", "target.epochs=4", "target.image_size=32"),
        *("regressor.image_size=64", "fpr=0.1", "hydra.run.dir=out"),
    )
    assert process.exit_code == 0, process.output
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert results["config"]["attack"]["regressor"]["name"].startswith("convnext_tiny")
    assert results["records"] == {"member": 200, "nonmember": 40, "calibration": 40, "public": 120}
    assert results["target"]["train_accuracy"] > 0.2
    assert results["findings"] == []


@pytest.mark.parametrize("source", ["arrays", "grey", "files"])
@pytest.mark.slow
@pytest.mark.usefixtures("rough_fits")
def test_surrogate_and_learned_on_images(tmp_path, backbone, source):
    pixels, labels = patterns(240)
    labels = np.random.default_rng(0).permutation(labels)  # nothing to learn but by heart
    records = Records.from_labels(pixels[..., :1] if source == "grey" else pixels, labels)
    if source == "files":
        write_folder(tmp_path / "photos", pixels, labels)
        records = ImageFolder(path=tmp_path / "photos", image_size=32).load(tmp_path)
    options = {"backbone": None if source == "grey" else Backbone(**backbone), "queries": 1}
    target = FastNet(width=8, epochs=25, batch_size=24, augment=False, hardware=ONE_THREAD)
    attacks = [Surrogate(**options), Learned(n_shadows=2, **options)]
    results = run(tmp_path / "cache", records, target=target, attacks=attacks)
    assert min(auc(results), auc(results, 1)) > 0.75
