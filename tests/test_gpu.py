"""Everything that needs a CUDA device. None of it needs Hydra, CatBoost or a download."""

import dataclasses

import numpy as np
import pytest
import timm
import torch
from helpers import blobs, run
from image_files import patterns, write_folder
from safetensors.torch import save_file

from mia.attacks.gaussian import Gaussian
from mia.attacks.lira import Lira
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.backbones import FineTuned, Frozen
from mia.attacks.regressors.mlp import MlpRegressor
from mia.data.records import Records
from mia.data.sources.image_folder import ImageFolder
from mia.defenses.dp_sgd import DpSgd
from mia.defenses.memguard import MemGuard
from mia.models.mlp import Mlp
from mia.models.vision.convnets import Cnn32, FastNet, ResNet
from mia.runtime.hardware import Hardware

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]
GPU = Hardware(accelerator="gpu")


def test_mlps_on_a_gpu_agree_with_the_cpu(tmp_path):
    def scores(accelerator):
        hardware = Hardware(accelerator=accelerator)
        regressor = MlpRegressor(epochs=2, hardware=hardware)
        attacks = [Lira(), Quantile(regressor=regressor), Gaussian(regressor=regressor)]
        target = Mlp(hidden=[16], epochs=5, hardware=hardware)
        return run(tmp_path / accelerator, target=target, attacks=attacks).scores["score"]

    torch.cuda.reset_peak_memory_stats()
    np.testing.assert_allclose(scores("gpu"), scores("cpu"), rtol=0.02, atol=0.02)
    assert torch.cuda.max_memory_allocated() > 0
    assert Mlp(hardware=GPU).stack_size(blobs(), 100) == 64


@pytest.mark.parametrize("compile", [False, True])
def test_a_convnet_on_a_gpu_agrees_with_the_cpu(compile):
    records = Records.from_labels(*patterns(96))

    def logits(**hardware):
        hardware = Hardware(precision="float32", **hardware)
        recipe = Cnn32(epochs=2, batch_size=32, learning_rate=0.01, hardware=hardware)
        return recipe.fit(records, 0).logits(records)

    expected = logits(accelerator="cpu")
    np.testing.assert_allclose(logits(accelerator="gpu", compile=compile), expected, atol=0.02)


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize(
    ("recipe", "size"), [(FastNet(), 32), (ResNet(depth=10, learning_rate=0.01), 96)]
)
def test_the_tuned_path_learns_from_resident_and_from_streamed_files(
    recipe, size, devices, tmp_path
):
    if devices > torch.cuda.device_count():
        pytest.skip("needs two CUDA devices")
    records = ImageFolder(path=write_folder(tmp_path, *patterns(301, size=size))).load(None)
    hardware = dataclasses.replace(GPU, devices=devices)
    model = dataclasses.replace(recipe, epochs=6, batch_size=32, hardware=hardware).fit(records, 0)
    assert np.mean(model.logits(records).argmax(axis=1) == records.labels) > 0.95


def test_defenses_on_a_gpu_agree_with_the_cpu(tmp_path):
    rng = np.random.default_rng(0)
    members, others = 5 * rng.normal(size=(2, 500, 6)) * [[[1]], [[0.3]]]
    defense = MemGuard(budget=2, hidden=[32], epochs=30, learning_rate=0.1, hardware=GPU)
    defense.learner.fit(defense.examples(members, others), 0).save(tmp_path)
    on_cpu = dataclasses.replace(defense, hardware=Hardware(accelerator="cpu"))
    answers = [
        d.answer(members, members, d.learner.load(tmp_path), b"s") for d in (defense, on_cpu)
    ]
    np.testing.assert_allclose(*answers, atol=1e-6)

    pytest.importorskip("opacus")
    records = Records.from_labels(*patterns(300))
    for recipe in (Mlp(epochs=10, hardware=GPU), FastNet(epochs=10, hardware=GPU)):
        logits = DpSgd(epsilon=1000).private(recipe, records).fit(records, 0).logits(records)
        assert np.mean(logits.argmax(axis=1) == records.labels) > 0.8


def test_backbones_on_a_gpu_hold_their_fpr(tmp_path):
    save_file(timm.create_model("test_convnext").state_dict(), file := tmp_path / "b.safetensors")
    backbone = {"name": "test_convnext", "weights": file, "image_size": 32, "hardware": GPU}
    attacks = [
        Quantile(regressor=FineTuned(epochs=2, **backbone), search_trials=2),
        Gaussian(regressor=Frozen(**backbone)),
    ]
    records, target = Records.from_labels(*patterns(2000)), FastNet(epochs=2, hardware=GPU)
    for attack in run(tmp_path, records, target=target, attacks=attacks).summary["attacks"]:
        assert 0.01 < attack["at_fpr"][0]["calibrated"]["fpr"] < 0.11
