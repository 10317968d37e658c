import dataclasses
import math
import signal
from functools import partial

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import ONE_THREAD
from hypothesis import given
from hypothesis import strategies as st
from image_files import patterns, write_folder
from PIL import Image
from safetensors.torch import save_file
from torchvision.transforms.v2 import functional as transforms

from mia.data.records import Records
from mia.data.sources.image_folder import ImageFolder
from mia.errors import InputError, MiaError
from mia.lab.lab import Lab
from mia.models.vision import architectures
from mia.models.vision.classifier import ClassifierTraining
from mia.models.vision.convnets import Cnn32, FastNet, ResNet, Timm, Torchvision, WideResNet
from mia.runtime.hardware import Hardware
from mia.training.images import loop
from mia.training.images.inputs import Transform
from mia.training.images.optimizers import optimizer_for
from mia.training.images.preprocessing import Preprocessing
from mia.training.schedules import SCHEDULES, Augmentation

CPU = torch.device("cpu")
EXACT = Hardware(accelerator="cpu", threads=1, precision="float32")
RAW = {"mean": (0, 0, 0), "std": (1 / 255,) * 3}
SMALL_NET = FastNet(width=4, epochs=4, batch_size=16, hardware=EXACT)


def images(n=96, **options):
    return Records.from_labels(*patterns(n, **options))


def count(network):
    return sum(weight.numel() for weight in network.parameters())


def test_architectures_have_their_published_sizes():
    with torch.device("meta"):
        for depth in (18, 34, 50):
            theirs = torchvision.models.get_model(f"resnet{depth}")
            assert count(architectures.resnet(depth, 1000, small_stem=False)) == count(theirs)
        assert count(architectures.resnet(18, 10, small_stem=True)) == 11_173_962
        assert round(count(architectures.WideResNet(10, 10)) / 1e6, 1) == 36.5
        assert round(count(architectures.WideResNet(2, 10)) / 1e6, 1) == 1.5
        sides = [architectures.Cnn32(p, 10).features(torch.empty(1, 3, 32, 32)) for p in (1, 2, 3)]
    assert [each.shape[1:3] for each in sides] == [(64, 16), (128, 8), (256, 4)]


@pytest.mark.parametrize(
    "recipe",
    [
        ResNet(depth=10, stem="imagenet", epochs=8, learning_rate=0.01),
        WideResNet(width=1, epochs=8),
        Cnn32(pools=1, epochs=8, learning_rate=0.03),
        FastNet(width=4, epochs=8),
        Timm(name="test_vit", image_size=32, epochs=8, learning_rate=0.002),
        Torchvision(name="resnet18", image_size=16, epochs=4, learning_rate=0.001),
    ],
    ids=lambda recipe: type(recipe).__name__,
)
@pytest.mark.slow
def test_each_network_learns_and_answers_alike_from_the_cache(recipe, tmp_path):
    recipe = dataclasses.replace(recipe, batch_size=16, hardware=ONE_THREAD)
    fresh, model = images(60, seed=1), recipe.fit(images(), seed=0)
    logits = model.logits(fresh)
    assert np.mean(logits.argmax(axis=1) == fresh.labels) > 0.9
    assert len(np.unique(logits)) > 0.98 * logits.size  # bfloat16 in the head would tie them
    model.save(tmp_path)
    np.testing.assert_array_equal(recipe.load(tmp_path).logits(fresh), logits)


def test_the_seed_alone_decides_the_model():
    state = torch.get_rng_state()
    first, again, other = (SMALL_NET.fit(images(), s).logits(images(9)) for s in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("workers", [0, 2])
def test_files_train_the_model_that_their_pixels_do(workers, tmp_path):
    files = ImageFolder(path=write_folder(tmp_path, *patterns(64))).load(None)
    pixels = dataclasses.replace(files, features=files.features.pixels())
    streaming = dataclasses.replace(SMALL_NET, hardware=dataclasses.replace(EXACT, workers=workers))
    model = streaming.fit(files, 0)
    np.testing.assert_array_equal(model.logits(files), SMALL_NET.fit(pixels, 0).logits(pixels))
    files.features.files[40].unlink()
    with pytest.raises(InputError, match=r"^Cannot read the image \S+ \(No such file[^\n]*$"):
        model.logits(files)


def test_an_answer_does_not_depend_on_its_batch_or_device():
    model, records = SMALL_NET.fit(images(), 0), images(2500, seed=1)
    shared = dataclasses.replace(SMALL_NET, hardware=dataclasses.replace(EXACT, devices=2))
    logits = dataclasses.replace(model, recipe=shared).logits(records)
    rows = np.array([2499, 1024, 3])
    assert len(logits) == 2500
    np.testing.assert_allclose(model.logits(records.take(rows)), logits[rows], atol=1e-4)


@given(st.integers(-4, 4), st.integers(-4, 4), st.booleans(), st.booleans())
def test_augmentation_is_torchvisions_pad_crop_and_flip(down, right, mirror, reflect):
    pixels = patterns(2, size=32)[0]
    draws = torch.tensor([[(down + 4.5) / 9, (right + 4.5) / 9, 0.0 if mirror else 0.9]] * 2)
    ours = Transform(Preprocessing(32, **RAW), pixels, CPU).augmented(
        torch.from_numpy(pixels), draws, Augmentation(reflect=reflect)
    )
    theirs = torch.from_numpy(pixels).permute(0, 3, 1, 2).float()
    theirs = transforms.pad(theirs, 4, padding_mode="reflect" if reflect else "constant")
    theirs = transforms.crop(theirs, down + 4, right + 4, 32, 32)
    torch.testing.assert_close(ours, transforms.hflip(theirs) if mirror else theirs)


def test_large_images_are_cropped_inside_their_margin(tmp_path):
    files = ImageFolder(path=write_folder(tmp_path, *patterns(3, size=256))).load(None).features
    transform = Transform(Preprocessing(224, **RAW), files, CPU)
    pixels = torch.from_numpy(files.pixels(transform.side))
    corner = transform.augmented(pixels, torch.tensor([[0, 0.999, 0.9]] * 3), Augmentation())
    torch.testing.assert_close(corner.permute(0, 2, 3, 1), pixels[:, :224, 32:].float())
    centre = transform.plain(pixels).permute(0, 2, 3, 1)
    torch.testing.assert_close(centre, pixels[:, 16:240, 16:240].float())


@given(st.integers(10, 300), st.integers(2, 64), st.integers(1, 4))
def test_each_epoch_has_every_image_in_equal_batches(n, batch_size, n_devices):
    schedule = dataclasses.replace(SCHEDULES["fast"], batch_size=batch_size)
    plan = loop.Epochs(n, schedule, 0, n_devices)
    mirrored = np.zeros((2, n), bool)
    for epoch in range(2):
        rows, draws = map(
            torch.stack, zip(*(plan.draw(epoch, r) for r in range(n_devices)), strict=True)
        )
        assert rows.unique().tolist() == list(range(n))
        mirrored[epoch, rows] = draws[..., 2] < 0.5
    assert (mirrored[0] != mirrored[1]).all()


def test_the_published_schedules():
    paper, lira = SCHEDULES["paper"], SCHEDULES["lira"]
    assert [paper.rate(epoch, 1) for epoch in (0, 33, 34, 99)] == pytest.approx(
        [0.1, 0.1, 0.02, 0.004]
    )
    assert lira.rate(5000, 100) == pytest.approx(0.1 * math.cos(7 * math.pi / 32))
    assert lira.rate(49, 100) == pytest.approx(0.05, rel=1e-3)  # halfway through the warm-up
    decayed, rest = optimizer_for(paper, architectures.WideResNet(1, 10)).param_groups
    assert (decayed["weight_decay"], decayed["nesterov"], rest["weight_decay"]) == (5e-4, True, 0)
    assert {weight.ndim for weight in rest["params"]} == {1}


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize("name", ["fast", "paper", "adamw"])
@pytest.mark.slow
def test_an_interrupted_training_resumes_to_the_same_model(name, damaged, tmp_path, monkeypatch):
    recipe, epochs = dataclasses.replace(SMALL_NET, recipe=name), []
    undisturbed = Lab(tmp_path / "a").fit("target", recipe, images(), 0)

    def stop_once(training):
        epochs.append(training.epoch)
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_MAX_SAVING_SHARE", math.inf)
    monkeypatch.setattr(ClassifierTraining, "after_epoch", stop_once)
    on_interrupt = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        Lab(tmp_path / "b").fit("target", recipe, images(), 0)
    assert signal.getsignal(signal.SIGINT) is on_interrupt
    [checkpoint] = tmp_path.rglob("*.checkpoint")
    if damaged:
        content = bytearray(checkpoint.read_bytes())
        content[len(content) // 3 : len(content) // 3 + 500] = bytes(500)
        checkpoint.write_bytes(content)
    resumed = Lab(tmp_path / "b").fit("target", recipe, images(), 0)
    assert epochs[3:] == ([1, 2, 3, 4] if damaged else [3, 4])
    np.testing.assert_array_equal(resumed.logits(images()), undisturbed.logits(images()))
    assert resumed.curves == undisturbed.curves
    assert not checkpoint.exists()


def test_divergence_is_an_error():
    with pytest.raises(MiaError, match="diverged"):
        Cnn32(pools=1, learning_rate=1e6, epochs=5, batch_size=8, hardware=EXACT).fit(images(), 0)


@pytest.mark.slow
def test_all_shadows_share_one_compiled_graph():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    hardware = dataclasses.replace(EXACT, compile=True)
    with torch.compiler.set_stance(force_backend=backend):
        for seed in range(3):
            records = images(90, seed=seed)  # no multiple of the batch size
            dataclasses.replace(SMALL_NET, hardware=hardware).fit(records, seed)
    assert len(graphs) == 1


@pytest.mark.parametrize("saved_as", ["state_dict", "safetensors", "lightning"])
@pytest.mark.parametrize("kind", [partial(ResNet, stem="imagenet"), Torchvision])
@pytest.mark.slow
def test_a_users_weights_answer_as_in_torchvision(kind, saved_as, tmp_path):
    theirs, file = torchvision.models.resnet18(num_classes=3).eval(), tmp_path / "model.pt"
    if saved_as == "safetensors":
        save_file(theirs.state_dict(), file := file.with_suffix(".safetensors"))
    else:
        wrapped = {"state_dict": theirs.state_dict(prefix="model."), "epoch": 3}
        torch.save(wrapped if saved_as == "lightning" else theirs.state_dict(), file)
    normalisation = {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.3, 0.4)}
    recipe = kind(weights=file, image_size=32, **normalisation)  # in float32 on any hardware
    records = images(12, size=32)
    inputs = torch.from_numpy(records.features).permute(0, 3, 1, 2) / 255
    expected = theirs(transforms.normalize(inputs, **normalisation)).detach()
    np.testing.assert_allclose(recipe.fit(records, 0).logits(records), expected, atol=1e-3)


def test_new_weights_in_the_same_file_are_another_model(tmp_path):
    logits = []
    for seed in range(2):
        torch.save(SMALL_NET.fit(images(), seed).module.state_dict(), tmp_path / "model.pt")
        lab, recipe = Lab(tmp_path), dataclasses.replace(SMALL_NET, weights=tmp_path / "model.pt")
        logits.append(lab.fit("target", recipe, images(), 0).logits(images()))
    assert not np.allclose(*logits)
    assert lab.ledger.models_trained == 0


def test_weights_that_do_not_fit_or_would_run_code_are_refused(tmp_path):
    file = tmp_path / "model.pt"
    for content, message in [
        (architectures.FastNet(4, 3), "runs code"),
        (architectures.FastNet(4, 5).state_dict(), r"fc.weight is \(5, 16\), not \(3, 16\)"),
        (architectures.Cnn32(1, 3).state_dict(), "it lacks"),
    ]:
        torch.save(content, file)
        with pytest.raises(InputError, match=message):
            dataclasses.replace(SMALL_NET, weights=file).fit(images(), 0)
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        Timm(name="resnet_18").fit(images(), 0)


@pytest.mark.slow
def test_timms_own_weights_answer_as_in_timm(imagenette):
    records = ImageFolder(path=imagenette / "val").load(None).take(slice(0, 500, 20))
    model = Timm(weights="timm", hardware=EXACT).fit(records, 0)
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    inputs = [transform(Image.open(file).convert("RGB")) for file in records.features.files]
    expected = theirs(torch.stack(inputs)).detach()[:, model.columns]
    assert model.columns == [0, 217, 482, 491, 497, 566, 569, 571, 574, 701]  # Imagenette's
    logits = model.logits(records)
    assert np.corrcoef(logits.ravel(), expected.ravel())[0, 1] > 0.99
    assert np.mean(logits.argmax(axis=1) == records.labels) > 0.9


@pytest.mark.slow
def test_torchvisions_own_weights_answer_as_in_torchvision(imagenette, tmp_path, monkeypatch):
    weights = torchvision.models.ResNet18_Weights.IMAGENET1K_V1
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (folder := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    # timm publishes a copy of them.
    copy = timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict()
    torch.save(copy, folder / weights.url.rpartition("/")[2])
    records = ImageFolder(path=imagenette / "val").load(None).take(slice(0, 500, 20))
    model = Torchvision(weights="torchvision").fit(records, 0)
    theirs, prepare = torchvision.models.resnet18(weights=weights).eval(), weights.transforms()
    inputs = [prepare(Image.open(file).convert("RGB")) for file in records.features.files]
    expected, logits = theirs(torch.stack(inputs)).detach()[:, model.columns], model.logits(records)
    assert np.corrcoef(logits.ravel(), expected.ravel())[0, 1] > 0.99
    assert np.mean(logits.argmax(axis=1) == records.labels) > 0.9

    start = Torchvision(pretrained=True).module(224, 3, download=True).network.state_dict()
    assert start["fc.weight"].shape == (3, 512)
    assert torch.equal(start["layer4.1.conv2.weight"], copy["layer4.1.conv2.weight"])


@pytest.mark.parametrize(
    "name", ["alexnet", "convnext_tiny", "mobilenet_v3_small", "squeezenet1_0", "vit_b_32"]
)
def test_the_last_layer_of_torchvisions_networks_gives_the_classes(name):
    with torch.device("meta"):
        network = Torchvision(name=name).module(64, 7, download=False)
        assert network(torch.empty(2, 3, 64, 64)).shape == (2, 7)
    assert len(network.get_classifier().weight) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "ResNet_50"}, "Did you mean 'resnet50'"),
        ({"name": "resnet50.v3"}, "Choose from IMAGENET1K_V1, IMAGENET1K_V2"),
        ({"name": "googlenet"}, "side outputs"),
        ({"name": "vit_b_16", "pretrained": True, "image_size": 32}, "takes images of 224"),
        ({"weights": "timm"}, "goes with target=timm"),
        ({"pretrained": True}, r"Cannot get https://\S+pth .* put a copy"),
    ],
)
def test_torchvisions_bad_settings_are_named(options, message, monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("no network")

    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    monkeypatch.delenv("TORCH_HOME", raising=False)
    with pytest.raises(InputError, match=message):
        Torchvision(**options).fit(images(), 0)
