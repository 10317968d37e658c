"""Reading any torch network: its gradients against autograd's, its last stage, and its base."""

import copy

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import blobs, halves, kinds, message, names, outcome, run
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import patterns
from sklearn.ensemble import VotingClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import mia
from mia.attacks.combined import Combined
from mia.attacks.gradient import Gradient, evidence
from mia.attacks.gradient.sketches import Factored, Flat
from mia.data.records import Records
from mia.defenses.label_only import LabelOnly
from mia.errors import InputError
from mia.models.mlp import Mlp
from mia.models.vision.convnets import FastNet
from mia.training.open_network import OpenNetwork, slope_of
from mia.training.opened.last_stage import LastStage
from mia.training.opened.retraining import Retraining
from mia.training.opened.starts import starts_in
from mia.training.opened.tracing import TracedNetwork

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RECORDS = blobs(400, 5, width=30)
X, Y = torch.tensor(RECORDS.features, dtype=torch.float32), torch.tensor(RECORDS.labels)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def opened(module, inputs):
    """With records whose ids are rows of the inputs."""
    records = Records.from_labels(np.zeros((len(inputs), 1)), np.arange(len(inputs)) % 3)
    return OpenNetwork(module, lambda part: [inputs[part.ids]], module), records


def assert_gradients_match(module, inputs, expected_layers):
    network, records = opened(module, inputs)
    traced = TracedNetwork.of(network, records)
    assert set(traced.read) >= set(expected_layers)
    [trace] = traced.traces(records, list(traced.layers))
    weights = {n: w.requires_grad_() for n, w in module.named_parameters() if n in traced.read}
    outputs = module(inputs)
    pulled = (outputs * slope_of(outputs, records))[2].sum()
    for name, own in zip(weights, torch.autograd.grad(pulled, [*weights.values()]), strict=True):
        if name in trace.lookups:
            _, owners, rows, slopes = trace.lookups[name]
            found = torch.zeros_like(own).index_add(
                0, torch.tensor(rows[owners == 2]), slopes[owners == 2]
            )
        else:
            found = trace.uses[name].slopes[2].T @ trace.uses[name].inputs[2]
        torch.testing.assert_close(
            found, traced.read[name].product.matrix(own), atol=1e-5, rtol=1e-3
        )


@settings(max_examples=25)
@given(
    st.sampled_from([1, 2, 3]), *[st.integers(1, 3)] * 3, st.integers(0, 2), st.sampled_from([1, 2])
)
def test_a_convolutions_gradient_is_autograds(axes, kernel, stride, dilation, padding, groups):
    kind = [nn.Conv1d, nn.Conv2d, nn.Conv3d][axes - 1]
    layers = (
        kind(4, 6, kernel, stride, padding, dilation, groups),
        nn.ELU(inplace=True),
        nn.Flatten(),
    )
    inputs = torch.randn(5, 4, *[7, 8, 7][:axes])
    module = nn.Sequential(*layers, nn.Linear(nn.Sequential(*layers)(inputs).shape[1], 3))
    assert_gradients_match(module, inputs, ["0.weight", "3.weight"])


class Reader(nn.Module):
    """Its attention has positions first, calls no layer, and its head is a bare matrix."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 8), nn.Embedding(6, 8)
        self.attention, self.head = nn.MultiheadAttention(8, 2), nn.Parameter(torch.randn(8, 3))

    def forward(self, ids):
        states = (self.words(ids) + self.places(torch.arange(6))).transpose(0, 1)
        return self.attention(states, states, states)[0].mean(0) @ self.head


@pytest.mark.parametrize("exported", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_attention_and_embeddings_have_autograds_gradients(exported):
    module, ids = Reader().eval(), torch.randint(50, (6, 6))
    if exported:
        module = torch.export.export(
            module, (ids,), dynamic_shapes=[{0: torch.export.Dim.AUTO}]
        ).module()
    layers = ["head", "attention.in_proj_weight", "attention.out_proj.weight", "words.weight"]
    assert_gradients_match(module, ids, layers)


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(2, 9))
def test_both_sketches_keep_the_products_of_gradients(positions, count):
    inputs, slopes = torch.randn(count, positions, 5), torch.randn(count, positions, 4)
    gradients, weights = (slopes.mT @ inputs).flatten(1), torch.randn(count, 2)
    for sketch in Flat(torch.eye(4), torch.eye(5)), Factored(torch.eye(4), torch.eye(5), 3):
        rows, kernel = sketch.of(inputs, slopes), torch.zeros(count, count)
        sketch.add_products(kernel, rows)
        torch.testing.assert_close(
            kernel.triu(), (gradients @ gradients.T).triu(), atol=1e-4, rtol=0
        )
        products = sketch.products(rows, sketch.summed(rows, weights))
        torch.testing.assert_close(products, gradients @ gradients.T @ weights, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("build", "last"),
    [
        (lambda: timm.create_model("test_resnet", num_classes=3), "layer4"),
        (lambda: timm.create_model("test_vit", num_classes=3, img_size=32), "blocks.5"),
        (
            lambda: torchvision.models.VisionTransformer(32, 8, 2, 2, 16, 16, num_classes=3),
            "layer_1",
        ),
    ],
)
def test_the_last_stage_is_found_retrained_and_put_back(build, last):
    module = build().eval()
    for weight in module.parameters():  # some start at zero
        weight.data += 0.05 * torch.randn_like(weight)
    network, records = opened(module, inputs := torch.randn(24, 3, 32, 32))
    before, stage = module(inputs), LastStage.of(network, records)
    matrices = [name for name, part in module.named_modules() if part in stage.parts]
    assert any(last in name for name in matrices)
    assert not any(
        early in name for name in matrices for early in ("layer3", "blocks.4", "layer_0")
    )
    training = Retraining.of(stage, records)
    signals = records.task.signal(training.on_labels(np.arange(16), 0), records.labels)
    assert signals[:16].mean() > signals[16:].mean()
    training.restore()
    torch.testing.assert_close(module(inputs), before)


def trained(module, inputs, labels, steps=60, loss=nn.functional.cross_entropy):
    optimizer = torch.optim.Adam(module.parameters(), 0.003)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(module(inputs), labels).backward()
        optimizer.step()
    return module


def perceptron(outputs=5):
    return nn.Sequential(nn.Linear(30, 128), nn.Tanh(), nn.Linear(128, outputs))


def aucs(results):
    return {row["name"]: row["auc"] for row in results.summary["attacks"]}


def test_a_base_is_matched_by_likeness_and_adds_power():
    base = perceptron()
    tuned = trained(copy.deepcopy(base), X[:200], Y[:200], steps=3)
    wrapped = nn.Sequential(tuned[:2], nn.Linear(128, 5))
    assert list(starts_in(base.parameters(), wrapped)) == ["0.0.weight"]
    options = halves(X, Y) | {"attacks": ["marginal", "gradient"]}
    known, unknown = (aucs(mia.audit(tuned, **options, base=b)) for b in (base.state_dict(), None))
    assert known["gradient"] > max(unknown.values()) + 0.15
    with pytest.raises(InputError, match="No weight of the base is like"):
        mia.audit(tuned, **options, base=perceptron())


@pytest.mark.slow
def test_a_network_without_its_recipe_is_audited_at_full_strength():
    module = nn.Sequential(trained(perceptron(), X[:200], Y[:200]), nn.Softmax(1))
    before = copy.deepcopy(module.state_dict())
    results, served = (
        mia.audit(module, **halves(X, Y), n_shadows=n, release=r, fpr=0.05)
        for n, r in [(None, "weights"), (0, "api")]
    )
    assert names(results) == ["marginal", "surrogate", "gradient", "combined"]
    assert "own trunk" in message(results, "stand_ins")
    assert results.summary["attacker"]["full_strength"]
    assert results.summary["by_queries"] == served.summary["headline"]
    assert aucs(results)["combined"] > max(aucs(results).values()) - 0.02 > 0.8
    assert all(torch.equal(before[name], value) for name, value in module.state_dict().items())
    assert all(weight.requires_grad for weight in module.parameters())


def test_a_network_that_saw_none_of_the_records_shows_nothing():
    others = blobs(200, 5, width=30, seed=1)
    module = trained(
        perceptron(), torch.tensor(others.features).float(), torch.tensor(others.labels)
    )
    with torch.inference_mode():
        results = mia.audit(module, **halves(X, Y), attacks="gradient", fpr=0.05)
    assert outcome(results) == "none_found"


def test_groups_of_records_give_the_solution_of_one(monkeypatch):
    network, records = opened(trained(perceptron(3), X[:99], torch.arange(99) % 3), X[:198])
    whole = evidence.evidence_of(network, records)
    monkeypatch.setattr(evidence, "_GROUP", 100)
    assert np.corrcoef(whole[:, 2], evidence.evidence_of(network, records)[:, 2])[0, 1] > 0.98


def test_regressors_and_scikit_learns_networks_are_read():
    values = X[:, 0] + torch.randn(400)
    module = nn.Sequential(perceptron(1), nn.Flatten(0))
    trained(module, X[:200], values[:200], 150, nn.functional.mse_loss)
    piped = make_pipeline(StandardScaler(), MLPClassifier(max_iter=150, random_state=0))
    cases = [
        (module, X, values),
        (
            MLPRegressor(max_iter=200, random_state=0).fit(X[:200], values[:200]),
            X.numpy(),
            values.numpy(),
        ),
        (piped.fit(9 * RECORDS.features[:200], Y[:200]), 9 * RECORDS.features, RECORDS.labels),
    ]
    for model, features, labels in cases:
        assert (
            aucs(mia.audit(model, **halves(features, labels), attacks="gradient"))["gradient"] > 0.7
        )


class Detached(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs).detach()


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: Detached(30, 5), "no layer of the network has a gradient"),
        (lambda: timm.layers.Mlp(30, 8, 5), 'or base="scratch"'),
        (
            lambda: VotingClassifier([("a", MLPClassifier(max_iter=1))], voting="soft").fit(X, Y),
            "deep inside this VotingClassifier",
        ),
    ],
)
def test_weights_that_are_not_read_in_full_keep_a_model_from_passing(build, reason):
    results = mia.audit(build(), **halves(X.numpy(), RECORDS.labels), attacks="marginal")
    assert reason in message(results, "no_weights")
    assert "does not read the weights" in str(results.summary["attacker"]["lacks"])


def test_a_late_checkpoint_is_no_base():
    start = perceptron()
    late = trained(copy.deepcopy(start), X[:200], Y[:200])
    final = trained(copy.deepcopy(late), X[:200], Y[:200])
    before, options = copy.deepcopy(final.state_dict()), halves(X, Y) | {"attacks": "marginal"}
    assert "no later checkpoint" in message(mia.audit(final, **options, base=late), "no_weights")
    assert "no_weights" in kinds(mia.audit(final, **options, base=final))
    assert "no_weights" not in kinds(mia.audit(final, **options, base=start))
    torch.testing.assert_close(final.state_dict(), before)


def test_a_late_checkpoint_is_noticed_though_its_head_is_too_small_to_match():
    torch.manual_seed(0)
    start, labels = nn.Sequential(*perceptron(16), nn.Tanh(), nn.Linear(16, 2)), Y % 2
    late = trained(copy.deepcopy(start), X[:200], labels[:200])
    final = trained(copy.deepcopy(late), X[:200], labels[:200])
    results = mia.audit(final, **halves(X, labels), attacks="marginal", base=late)
    assert "no later checkpoint" in message(results, "no_weights")


class Around(nn.Module):
    """New layers about a trunk, in one of the ways in which owners join them."""

    def __init__(self, trunk, way):
        super().__init__()
        self.trunk, self.way, self.head = trunk, way, nn.Linear(64, 5)
        self.deep = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 5))
        self.convolution = nn.Conv1d(64, 5, 1)
        self.adapter = nn.Sequential(nn.Linear(30, 32), nn.ReLU(), nn.Linear(32, 128))
        self.tower = nn.Linear(30, 5)

    def forward(self, inputs):
        if self.way == "adapter":
            return self.head(self.trunk[1:](self.adapter(inputs) + self.trunk[0](inputs)))
        features = self.trunk(inputs)
        match self.way:
            case "deep":
                return self.deep(features)
            case "convolution":
                return self.convolution(features[..., None]).flatten(1)
            case "keyword":
                return self.head(input=features)
            case "functional":
                return nn.functional.linear(features, self.head.weight)
            case "second tower":
                return self.tower(inputs) + self.head(features)
        return self.head(features)


WAYS = ["linear", "deep", "convolution", "keyword", "functional", "second tower", "adapter"]


def wide_trunk():
    return nn.Sequential(nn.Linear(30, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU())


@pytest.mark.parametrize("way", WAYS)
def test_a_late_checkpoint_is_noticed_without_the_new_layers(way):
    trunk = wide_trunk()
    start, labels = copy.deepcopy(trunk), Y[torch.randperm(400)]
    model = trained(Around(trunk, way), X[:200], labels[:200])
    late = copy.deepcopy(trunk)
    options = halves(X, labels) | {"attacks": "marginal"}
    trained(model, X[:200], labels[:200])
    assert "no later checkpoint" in message(mia.audit(model, **options, base=late), "no_weights")
    assert "no_weights" not in kinds(mia.audit(model, **options, base=start))


@pytest.mark.parametrize("way", WAYS)
def test_new_layers_that_learnt_the_members_do_not_accuse_their_frozen_base(way):
    trunk, labels = wide_trunk().requires_grad_(False), Y[torch.randperm(400)]
    model = trained(Around(trunk, way), X[:200], labels[:200], 300)
    results = mia.audit(model, **halves(X, labels), attacks="marginal", base=trunk)
    assert results.summary["attacks"][0]["auc"] > 0.7
    assert "no_weights" not in kinds(results)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["input layer", "normed input layer", "exported"])
def test_a_base_that_cannot_be_checked_alone_gets_no_benefit_of_the_doubt(way):
    labels = Y[torch.randperm(400)]
    stem = {
        "input layer": [nn.Linear(30, 30)],
        "normed input layer": [nn.utils.parametrizations.weight_norm(nn.Linear(30, 30))],
        "exported": [],
    }[way]
    model = nn.Sequential(*stem, trunk := wide_trunk(), nn.Linear(64, 5))
    start = copy.deepcopy(model)
    trained(model, X[:200], labels[:200])
    options = halves(X, labels) | {"attacks": "marginal"}
    if way == "exported":  # which leaves no layers to look between
        shapes = [{0: torch.export.Dim.AUTO}]
        model = torch.export.export(model, (X,), dynamic_shapes=shapes).module()
    assert "whole model" in message(mia.audit(model, **options, base=trunk), "no_weights")
    assert "no_weights" not in kinds(mia.audit(model, **options, base=start))


def test_a_network_from_scratch_needs_no_base():
    options = halves(X, Y) | {"attacks": "marginal", "base": "scratch"}
    assert "no_weights" not in kinds(mia.audit(timm.layers.Mlp(30, 8, 5), **options))


@pytest.mark.slow
@pytest.mark.usefixtures("rough_fits")
def test_experiments_read_their_own_networks_unless_the_answers_are_defended(tmp_path):
    attacks = [Gradient(), Combined(n_shadows=0, backbone=None)]
    pixels, _ = patterns(300)
    images = Records.from_labels(pixels, np.arange(300) % 5)
    for records, target in (
        (RECORDS, Mlp()),
        (images, FastNet(width=8, batch_size=16, augment=False)),
    ):
        rows = run(tmp_path, records, target=target, attacks=attacks).summary["attacks"]
        assert all(row["reads_weights"] and row["auc"] > 0.75 for row in rows)
    defended = {"target": Mlp(), "defense": LabelOnly()}
    [row] = run(tmp_path, RECORDS, attacks=attacks[1:], **defended).summary["attacks"]
    assert not row["reads_weights"]
    with pytest.raises(InputError, match="keeps that hidden"):
        run(tmp_path, RECORDS, attacks=attacks, **defended)
