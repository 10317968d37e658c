"""Everything that needs a CUDA device. None of it needs CatBoost or a download.

With MIA_REHEARSE_GPU set, the CPU stands in for the device, which tries only the tests themselves.
"""

import dataclasses
import json
import os

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import blobs, command, halves, run
from image_files import patterns, write_folder
from safetensors.torch import save_file
from torch import nn

import mia
from mia.attacks.bayesian import Base
from mia.attacks.gaussian import Gaussian
from mia.attacks.gradient import Gradient
from mia.attacks.gradient.evidence import evidence_of
from mia.attacks.lira import Lira
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.backbones import FineTuned, Frozen
from mia.attacks.regressors.membership import AttackNetwork
from mia.attacks.regressors.mlp import MlpRegressor
from mia.attacks.retrained import retrained
from mia.attacks.rmia import Rmia
from mia.data.modalities.texts import Texts
from mia.data.records import Records, membership_records
from mia.data.sources.image_folder import ImageFolder
from mia.defenses.dp_sgd import DpSgd
from mia.defenses.loss import LossDefense
from mia.defenses.memguard import MemGuard
from mia.models.language import CausalLm
from mia.models.mlp import Mlp, SgdMlp
from mia.models.vision.classifier import ClassifierTraining
from mia.models.vision.convnets import Cnn32, FastNet, ResNet, Timm, Torchvision
from mia.runtime.hardware import Hardware
from mia.training import graphs
from mia.training.images import feed, loop
from mia.training.weights import Weights

REHEARSAL = bool(os.environ.get("MIA_REHEARSE_GPU"))
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not (REHEARSAL or torch.cuda.is_available()), reason="needs a CUDA device"),
]
only_on_cuda = pytest.mark.skipif(REHEARSAL, reason="the CPU cannot stand in")
DEVICE = "cpu" if REHEARSAL else "cuda"
GPU = Hardware(accelerator="cpu" if REHEARSAL else "gpu", threads=1, graphs=True)
EXACT = dataclasses.replace(GPU, precision="float32")
CPU = dataclasses.replace(EXACT, accelerator="cpu")


def images(n=96, **options):
    return Records.from_labels(*patterns(n, **options))


def on(hardware, recipe):
    return dataclasses.replace(recipe, hardware=hardware)


def accuracy(model, records):
    return np.mean(model.logits(records).argmax(axis=1) == records.labels)


def assert_close(actual, expected, share):
    assert np.linalg.norm(actual - expected) <= share * np.linalg.norm(expected)


@pytest.fixture
def replays(monkeypatch):
    """One entry for each step that came from a graph."""
    seen, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: seen.append(replay(graph)))
    return seen


@pytest.mark.parametrize("target", [Mlp(hidden=[16], epochs=5), SgdMlp(hidden=[16], epochs=8)])
def test_mlps_and_their_attacks_agree_with_the_cpu(target, tmp_path, replays):
    def scores(hardware):
        regressor = MlpRegressor(epochs=4, hardware=hardware)
        attacks = [Lira(), Rmia(), Base(), Quantile(regressor=regressor)]
        attacks.append(Gaussian(regressor=regressor))
        cache = tmp_path / hardware.accelerator
        return run(cache, target=on(hardware, target), attacks=attacks).scores["score"]

    assert_close(scores(GPU), scores(CPU), 0.01)
    assert replays or REHEARSAL


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_other_tasks_agree_with_the_cpu(task):
    features = blobs().features
    labels = features[:, :2] * [1, 50] if task == "regression" else features[:, :2] > 0
    records = Records.from_labels(features, labels, task=task)
    outputs = [Mlp(epochs=6, hardware=h).fit(records, 0).outputs(records) for h in (GPU, CPU)]
    assert_close(*outputs, 1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"pgd_radius": 0.01}, {"non_local": True}, {"resnet": True}]
)
def test_attack_networks_learn(options, replays):
    labels = np.arange(300) % 2
    features = np.random.default_rng(0).uniform(0, 0.5, (300, 9)) + labels[:, None] / 2
    records = membership_records(features, labels)
    logits = (
        AttackNetwork(epochs=30, batch_size=32, learning_rate=0.03, hardware=GPU, **options)
        .fit(records, 0)
        .logits(records)
    )
    assert np.mean((logits[:, 0] > 0) == labels) > 0.95
    assert replays or REHEARSAL


@pytest.mark.parametrize(
    ("name", "rate", "share"),
    [("paper", 0.01, 5e-3), ("lira", 0.01, 5e-3), ("adamw", 3e-4, 5e-3), ("fast", 0.01, 0.1)],
)
def test_each_schedule_trains_what_it_does_on_the_cpu(name, rate, share, replays):
    recipe = Cnn32(pools=1, recipe=name, epochs=4, batch_size=32, learning_rate=rate)
    logits = [on(each, recipe).fit(images(), 0).logits(images()) for each in (EXACT, CPU)]
    assert_close(*logits, share)  # Muon computes in bfloat16
    assert REHEARSAL or len(replays) == 4 * 3 - graphs._PLAIN_STEPS


@only_on_cuda
def test_a_compiled_network_trains_what_it_does_on_the_cpu(replays):
    recipe = Cnn32(pools=1, epochs=4, batch_size=32, learning_rate=0.01)
    compiled = dataclasses.replace(EXACT, compile=True)
    assert_close(*(on(h, recipe).fit(images(), 0).logits(images()) for h in (compiled, CPU)), 5e-3)
    assert replays


@only_on_cuda
def test_graphs_draw_the_dropout_of_plain_steps(monkeypatch, replays):
    recipe = Torchvision(name="squeezenet1_1", image_size=32, epochs=4, batch_size=16)

    def losses(seed):
        return np.array(on(EXACT, recipe).fit(images(), seed).curves["train_loss"])

    from_graphs, other_seed = losses(0), losses(1)
    assert replays
    monkeypatch.setattr(graphs, "_PLAIN_STEPS", 10**6)
    assert_close(losses(0), from_graphs, 0.01)
    assert not np.allclose(other_seed, from_graphs, rtol=0.01)


@pytest.mark.parametrize("recipe", [Mlp(epochs=3), Cnn32(pools=1, epochs=3, learning_rate=0.01)])
def test_plain_steps_train_what_they_do_on_the_cpu(recipe, replays):
    plain = dataclasses.replace(EXACT, graphs=False)
    assert_close(*(on(h, recipe).fit(images(), 0).logits(images()) for h in (plain, CPU)), 5e-3)
    assert not replays


def test_a_step_that_waits_for_the_gpu_is_not_replayed(monkeypatch, replays):
    seen, loss = [], ClassifierTraining.loss

    def read(training, outputs, rows):
        seen.append(float(outputs.detach().sum()))
        return loss(training, outputs, rows)

    monkeypatch.setattr(ClassifierTraining, "loss", read)
    FastNet(width=4, epochs=3, batch_size=32, hardware=GPU).fit(images(), 0)
    assert (len(set(seen)), replays) == (9, [])


@pytest.mark.parametrize("devices", [(EXACT, EXACT), (CPU, EXACT), (EXACT, CPU)])
@pytest.mark.parametrize("name", ["fast", "paper", "adamw"])
def test_a_training_resumes_on_either_device(name, devices, tmp_path, monkeypatch):
    recipe = Cnn32(pools=1, recipe=name, epochs=4, batch_size=16, learning_rate=1e-3)
    expected, epochs = on(EXACT, recipe).fit(images(), 0).logits(images()), []

    def stop_once(training):
        epochs.append(training.epoch)
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_MAX_SAVING_SHARE", np.inf)
    monkeypatch.setattr(ClassifierTraining, "after_epoch", stop_once)
    with pytest.raises(KeyboardInterrupt):
        on(devices[0], recipe).fit(images(), 0, tmp_path / "checkpoint")
    resumed = on(devices[1], recipe).fit(images(), 0, tmp_path / "checkpoint")
    assert epochs[3:] == [3, 4]
    assert_close(resumed.logits(images()), expected, 0.05 if name == "fast" else 0.01)


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("resident", [True, False])
def test_files_are_learnt_in_bfloat16(resident, devices, tmp_path, monkeypatch):
    if devices > max(torch.cuda.device_count(), 1):
        pytest.skip("needs two CUDA devices")
    monkeypatch.setattr(feed, "_RESIDENT_SHARE", feed._RESIDENT_SHARE * resident)
    records = ImageFolder(path=write_folder(tmp_path, *patterns(301, size=96), ".jpg")).load(None)
    hardware = dataclasses.replace(GPU, devices=devices)
    recipe = ResNet(depth=10, learning_rate=0.01, epochs=6, hardware=hardware)
    model = recipe.fit(records, 0)
    assert accuracy(model, records) > 0.95
    assert len(np.unique(model.logits(records))) > 0.98 * 3 * 301  # the head is in float32


@pytest.mark.parametrize(
    "recipe",
    [
        Timm(name="test_vit", image_size=32),
        Timm(name="test_efficientnet", image_size=32),
        Torchvision(name="resnet18", image_size=32),
    ],
    ids=lambda recipe: recipe.name,
)
def test_the_libraries_networks_learn(recipe):
    recipe = dataclasses.replace(recipe, epochs=12, batch_size=16, learning_rate=2e-3, hardware=GPU)
    assert accuracy(recipe.fit(images(), 0), images(seed=1)) > 0.9


def test_a_users_weights_are_asked_in_full_float32_and_their_process_is_left_alone(tmp_path):
    theirs, records = torchvision.models.resnet18(num_classes=3).eval(), images(64, size=64)
    torch.save(theirs.state_dict(), file := tmp_path / "model.pt")
    plain = {"mean": (0, 0, 0), "std": (1, 1, 1)}
    expected = theirs.double()(
        torch.from_numpy(records.features).permute(0, 3, 1, 2).double() / 255
    )

    def process():
        switches = torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32
        generators = torch.get_rng_state(), *torch.cuda.get_rng_state_all()
        return switches, torch.get_float32_matmul_precision(), [g.tolist() for g in generators]

    torch.set_float32_matmul_precision("high")
    try:
        before = process()
        model = Torchvision(weights=file, image_size=64, hardware=GPU, **plain).fit(records, 0)
        assert_close(model.logits(records), expected.detach().numpy(), 2e-5)  # TF32 gives 3e-4
        FastNet(width=4, epochs=4, hardware=GPU).fit(records, 0)
        assert process() == before
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_users_module_is_audited_where_it_lives(dtype):
    def train(features, labels):
        network = nn.Sequential(nn.Linear(40, 256), nn.ReLU(), nn.Linear(256, 10)).to(DEVICE)
        inputs, labels = (torch.as_tensor(each).to(DEVICE) for each in (features, labels))
        optimizer = torch.optim.Adam(network.parameters(), 0.01)
        for _ in range(60):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs.float()), labels).backward()
            optimizer.step()
        return network.to(dtype)

    generator = torch.Generator().manual_seed(0)
    features = torch.randn(1000, 40, generator=generator).to(DEVICE, dtype)
    sides = halves(features, torch.randint(10, (1000,), generator=generator).to(DEVICE))
    model = train(*sides["members"])
    results = mia.audit(model, **sides, train=train, n_shadows=4, attacks=["marginal", "lira"])
    assert min(row["auc"] for row in results.summary["attacks"]) > 0.9
    assert next(model.parameters()).device.type == DEVICE


def test_memguard_answers_as_on_the_cpu(tmp_path):
    rng = np.random.default_rng(0)
    members, others = 5 * rng.normal(size=(2, 500, 6)) * [[[1]], [[0.3]]]
    defense = MemGuard(budget=2, hidden=[32], epochs=30, learning_rate=0.1, hardware=GPU)
    defense.learner.fit(defense.examples(members, others), 0).save(tmp_path)
    answers = [
        each.answer(members, members, each.learner.load(tmp_path), b"s")
        for each in (defense, on(CPU, defense))
    ]
    np.testing.assert_allclose(*answers, atol=1e-6)


@pytest.mark.parametrize(
    "recipe",
    [Mlp(epochs=3), FastNet(width=8, recipe="lira", epochs=3, batch_size=32, augment=False)],
)
def test_dp_sgd_trains_what_it_does_on_the_cpu_and_adds_its_noise(recipe, monkeypatch):
    def logits(hardware):
        return (
            DpSgd(epsilon=1)
            .private(on(hardware, recipe), images())
            .fit(images(), 0)
            .logits(images())
        )

    noisy = [logits(hardware) for hardware in (EXACT, CPU)]
    monkeypatch.setattr("mia.defenses.dp_sgd.training.noise_multiplier", lambda *_: 0.0)
    clean = [logits(hardware) for hardware in (EXACT, CPU)]
    assert_close(*clean, 0.02)  # each device draws other noise
    moved = [np.linalg.norm(one - other) for one, other in zip(noisy, clean, strict=True)]
    assert 0.3 < moved[0] / moved[1] < 3


def test_a_loss_of_ones_own_runs_in_every_step(replays):
    steps = []

    class Counting(LossDefense):
        def loss(self, logits, labels):
            steps.append(logits.device.type)
            return nn.functional.cross_entropy(logits, labels)

    for recipe in (Mlp(epochs=3, batch_size=32), FastNet(width=4, epochs=3, batch_size=32)):
        Counting().private(on(GPU, recipe), images()).fit(images(), 0)
    assert (steps, replays) == ([DEVICE] * 18, [])


def test_backbones_hold_their_fpr(tmp_path):
    save_file(timm.create_model("test_convnext").state_dict(), file := tmp_path / "b.safetensors")
    backbone = {"name": "test_convnext", "weights": file, "image_size": 32, "hardware": GPU}
    attacks = [
        Quantile(regressor=FineTuned(epochs=2, **backbone), search_trials=2),
        Gaussian(regressor=FineTuned(epochs=2, **backbone)),
        Gaussian(regressor=Frozen(**backbone)),
    ]
    target = FastNet(width=8, epochs=2, hardware=GPU)
    for attack in run(tmp_path, images(2000), target=target, attacks=attacks).summary["attacks"]:
        assert 0.01 < attack["at_fpr"][0]["calibrated"]["fpr"] < 0.11


def test_a_sweep_of_image_jobs_runs_and_names_its_device(tmp_path):
    folder = write_folder(tmp_path / "photos", *patterns(400))
    done = command(
        *f"-m hydra/launcher=joblib seed=0,1 dataset=image_folder dataset.path={folder}".split(),
        *["target.epochs=2", "attack=lira", "attack.n_shadows=4", "hydra.sweep.dir=sweep"],
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert f"run on {'the CPU' if REHEARSAL else torch.cuda.get_device_name()}" in done.stderr
    results = json.loads((tmp_path / "sweep" / "1" / "results.json").read_text())
    assert results["models_trained"] == 5


@pytest.mark.parametrize("rank", [0, 8])
def test_a_language_model_is_tuned_and_read_as_on_the_cpu(tmp_path, rank):
    import tiny_language

    name = str(tiny_language.saved(tmp_path / "base", tiny_language.pretrained("llama")))
    texts = tiny_language.sentences(400)
    records = Records.from_labels(Texts.of(texts), texts, "next_token")
    target = CausalLm(
        name=name, learning_rate=0.003, lora_rank=rank, lora_layers="all-linear", hardware=GPU
    )
    results = run(tmp_path, records, target=target, attacks=[Gradient()])
    assert results.summary["attacks"][0]["auc"] > 0.75
    target.fit(records, 0).save(tmp_path)
    models = [on(hardware, target).load(tmp_path) for hardware in (GPU, CPU)]
    assert_close(*(model.tokens(records, True).values[:, 5:] for model in models), 1e-4)
    private = run(tmp_path, records, target=target, attacks=[Gradient()], defense=DpSgd(epsilon=1))
    assert private.summary["attacks"][0]["auc"] < 0.7


def test_a_networks_weights_are_read_as_on_the_cpu():
    records = images(64)
    model = FastNet(width=4, epochs=3, batch_size=16, hardware=CPU).fit(records.take(slice(32)), 0)
    found = []
    for hardware in (EXACT, CPU):
        weights = Weights("", dataclasses.replace(model, recipe=on(hardware, model.recipe)).opened)
        with weights.opened() as network:
            found.append(evidence_of(network, records))
        assert np.isfinite(retrained(weights, records)).all()
    assert_close(*found, 0.05)
