"""What can be known of the GPU path without a GPU. The meta device stands in for one."""

import dataclasses
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from helpers import blobs
from image_files import patterns
from safetensors.torch import save_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mia.attacks.regressors.backbones import FineTuned
from mia.attacks.regressors.membership import AttackNetwork
from mia.attacks.regressors.mlp import MlpRegressor
from mia.data.records import Records, membership_records
from mia.errors import InputError
from mia.models.mlp import Mlp, SgdMlp
from mia.models.vision import convnets
from mia.runtime import devices
from mia.runtime.hardware import Hardware
from mia.training import loop
from mia.training.families import Normal, QuantileGrid
from mia.training.images.loop import ImageTraining
from mia.training.regression import SignalData

IMAGES = Records.from_labels(*patterns(24, size=32))
FLOAT32 = Hardware(accelerator="cpu", precision="float32")


class OneDevice(TorchDispatchMode):
    """As strict as a CUDA graph: no tensor of the host takes part, unless it is one number."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        if any(each.ndim and each.numel() and not each.is_meta for each in tensors):
            raise RuntimeError(f"{operation} got a tensor of the host")
        return operation(*args, **kwargs or {})


class SteppedError(Exception):
    pass


@pytest.fixture
def step_on_meta(monkeypatch):
    """Runs a training's first step there. A meta tensor has no values for Python to wait for."""

    def fit(training, batches, device, **options):
        training.to("meta")
        training.trainer = SimpleNamespace(
            optimizers=[torch.optim.SGD(training.parameters())], global_rank=0
        )
        training.manual_backward = torch.Tensor.backward
        if isinstance(training, ImageTraining):
            with devices.full_float32():
                training.on_fit_start()
            batch = next(iter(training.train_dataloader()))
        else:
            batch = [next(iter(batches))]
        batch = [part.to("meta") for part in batch]
        with OneDevice():
            assert training.step(*batch).is_meta
        raise SteppedError

    def check(train):
        with pytest.raises(SteppedError):
            train()

    monkeypatch.setattr(loop, "fit", fit)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta
    return check


@pytest.mark.parametrize(
    "recipe",
    [
        convnets.ResNet(depth=10),
        convnets.WideResNet(width=1),
        convnets.Cnn32(pools=1),
        convnets.FastNet(width=4),
        convnets.HistologyCnn(),
        convnets.Timm(name="test_vit", image_size=32),
        convnets.Torchvision(name="squeezenet1_1", image_size=64),
    ],
    ids=lambda recipe: type(recipe).__name__,
)
def test_an_image_networks_step_stays_on_its_device(recipe, step_on_meta):
    step_on_meta(lambda: dataclasses.replace(recipe, hardware=FLOAT32).fit(IMAGES, 0))


@pytest.mark.parametrize("task", ["classification", "regression", "multilabel"])
@pytest.mark.parametrize("recipe", [Mlp(), SgdMlp()])
def test_an_mlps_step_stays_on_its_device(recipe, task, step_on_meta):
    features = blobs().features
    labels = {"classification": features[:, 0] > 0, "regression": features[:, :2]}
    records = Records.from_labels(features, labels.get(task, features[:, :2] > 0), task)
    step_on_meta(lambda: recipe.fit_stack([records, records], [0, 1]))


@pytest.mark.parametrize("options", [{}, {"pgd_radius": 0.01}, {"non_local": True}])
def test_an_attack_networks_step_stays_on_its_device(options, step_on_meta):
    records = membership_records(np.eye(8), np.arange(8) % 2)
    step_on_meta(lambda: AttackNetwork(**options).fit(records, 0))


@pytest.mark.parametrize("family", [Normal(), QuantileGrid(4)])
@pytest.mark.parametrize("on_images", [False, True])
def test_a_regressors_step_stays_on_its_device(on_images, family, step_on_meta, tmp_path):
    regressor, records = MlpRegressor(), blobs(24)
    if on_images:
        save_file(
            timm.create_model("test_convnext").state_dict(), file := tmp_path / "b.safetensors"
        )
        regressor = FineTuned(name="test_convnext", weights=file, image_size=32, hardware=FLOAT32)
        records = IMAGES
    signal = np.linspace(0, 1, len(records))
    data = SignalData(
        train=records,
        train_signal=signal,
        validation=records,
        validation_signal=signal,
        family=family,
        use_label=True,
    )
    step_on_meta(lambda: regressor.regress(data, 0))


def test_a_tensor_left_on_the_host_is_noticed(step_on_meta, monkeypatch):
    from mia.models.vision.classifier import ClassifierTraining

    monkeypatch.setattr(ClassifierTraining, "loss", lambda _, out, rows: out[torch.arange(2)].sum())
    with pytest.raises(RuntimeError, match="tensor of the host"):
        step_on_meta(lambda: convnets.Cnn32(pools=1, hardware=FLOAT32).fit(IMAGES, 0))


def switches():
    cudnn = torch.backends.cudnn
    newer = (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
    older = cudnn.benchmark, cudnn.allow_tf32, torch.get_float32_matmul_precision()
    return *older, *(each.fp32_precision for each in newer)


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_training_has_no_tf32_and_leaves_the_users_switches(precision, monkeypatch):
    seen = []
    monkeypatch.setattr(ImageTraining, "after_epoch", lambda _: seen.append(switches()))
    with devices.full_float32():  # which undoes the next two lines
        torch.set_float32_matmul_precision(precision)
        torch.backends.cudnn.allow_tf32 = True
        before = switches()
        convnets.Cnn32(pools=1, epochs=1).fit(IMAGES, 0).logits(IMAGES)
        assert switches() == before
    assert seen == [(True, False, "highest", *["ieee"] * 4)]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(("built_for", "words"), [("13.0", "below 13.0"), (None, "without CUDA")])
def test_a_driver_that_torch_cannot_use_is_named(built_for, words, monkeypatch):
    said = []
    monkeypatch.setattr(devices.progress, "say", said.append)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert {devices.prepare_device(Hardware()).type for _ in range(2)} == {"cpu"}
    [line] = said
    assert line.startswith("Networks run on the CPU.")
    assert words in line
    with pytest.raises(InputError, match=words):
        devices.prepare_device(Hardware(accelerator="gpu"))


@pytest.mark.parametrize("missing", [None, "compiler", "triton", "headers"])
def test_nothing_is_compiled_without_the_tools(missing, monkeypatch, tmp_path):
    (tmp_path / ("other" if missing == "headers" else "Python.h")).touch()
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(devices.sysconfig, "get_path", lambda _: tmp_path)
    monkeypatch.setattr(devices.shutil, "which", lambda name: missing != "compiler")
    monkeypatch.setattr(devices, "find_spec", lambda name: None if missing == name else name)
    assert devices.can_compile_for(torch.device("cuda")) == (missing is None)
