import dataclasses

import numpy as np
import pytest
import torch
from helpers import ONE_THREAD, blobs, run
from image_files import patterns
from scipy import optimize, stats
from torch import nn

from mia.attacks.lira import Lira
from mia.data.records import Records
from mia.defenses.dp_sgd import DpSgd, training
from mia.defenses.dp_sgd.training import Course, PrivateTraining, noise_multiplier
from mia.errors import InputError
from mia.lab.lab import Lab
from mia.models.boosting import CatBoost
from mia.models.mlp import Mlp, SgdMlp
from mia.models.vision.convnets import FastNet, HistologyCnn, Timm, WideResNet


@pytest.mark.parametrize(("epsilon", "steps"), [(1, 1), (8, 25)])
def test_the_noise_suffices_by_the_gaussian_mechanisms_exact_curve(epsilon, steps):
    """Balle and Wang 2018, for full batches."""

    def delta(mu):
        normal = stats.norm.cdf
        return normal(mu / 2 - epsilon / mu) - np.exp(epsilon) * normal(-mu / 2 - epsilon / mu)

    exact = steps**0.5 / optimize.brentq(lambda mu: delta(mu) - 1e-5, 0.01, 10)
    assert exact <= noise_multiplier(DpSgd(epsilon=epsilon), 1.0, steps) < 1.15 * exact


def one_step(inputs, labels, multiplier=None):
    """The weights of a linear layer after one full batch, from zero, at rate 1."""
    layer = nn.Linear(inputs.shape[1], 2, bias=False)
    nn.init.zeros_(layer.weight)
    course = Course(
        inputs=lambda rows: inputs[rows],
        labels=labels,
        epochs=1,
        batch_size=len(labels),
        optimizer=lambda: torch.optim.SGD(layer.parameters(), 1),
        rate=lambda *_: 1.0,
    )
    training = PrivateTraining(layer, course, DpSgd(max_grad_norm=0.5), seed=0)
    training.multiplier = training.multiplier if multiplier is None else multiplier
    training.run(torch.device("cpu"))
    return layer.weight.detach().numpy(), training.multiplier


def test_a_step_clips_each_record_and_adds_the_noise_once(monkeypatch):
    monkeypatch.setitem(training._GRADIENT_CELLS, "cpu", 1)  # two records at a time
    rng = np.random.default_rng(0)
    inputs = (
        rng.normal(size=(9, 3000)).astype(np.float32) * np.logspace(-3, 1, 9, dtype="f")[:, None]
    )
    labels = rng.integers(2, size=9)
    gradients = (0.5 - np.eye(2)[labels])[:, :, None] * inputs[:, None]
    norms = np.linalg.norm(gradients, axis=(1, 2), keepdims=True)
    expected = -(gradients * np.minimum(0.5 / norms, 1)).mean(axis=0)
    assert norms.min() < 0.5 < norms.max()
    data = torch.from_numpy(inputs), torch.from_numpy(labels)
    np.testing.assert_allclose(one_step(*data, multiplier=0)[0], expected, atol=1e-7)
    noisy, multiplier = one_step(*data)
    assert (noisy - expected).std() == pytest.approx(multiplier * 0.5 / 9, rel=0.04)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_an_mlps_shortcut_trains_the_model_that_each_records_own_gradient_does(
    activation, monkeypatch
):
    records = blobs(40, 2)
    recipe = SgdMlp(
        hidden=[6, 5],
        activation=activation,
        epochs=2,
        batch_size=8,
        learning_rate=0.5,
        hardware=ONE_THREAD,
    )
    learner = DpSgd(epsilon=50, max_grad_norm=0.8).private(recipe, records)
    quick = learner.fit(records, 0)
    monkeypatch.setattr("mia.defenses.dp_sgd.mlp.PrivateMlpTraining", PrivateTraining)
    torch.testing.assert_close(quick.weights, learner.fit(records, 0).weights)


@pytest.mark.slow
def test_dp_sgd_stops_a_leak_and_shows_its_cost(tmp_path):
    settings = {
        "records": blobs(600, width=60),
        "target": Mlp(hidden=[32], epochs=15, learning_rate=0.02, hardware=ONE_THREAD),
        "attacks": [Lira(n_shadows=2)],
    }
    plain = run(tmp_path, **settings).summary
    defended, again = (
        run(tmp_path, defense=DpSgd(epsilon=1), **settings).summary for _ in range(2)
    )
    assert defended["attacks"][0]["auc"] < 0.6 < 0.7 < plain["attacks"][0]["auc"]
    assert defended["epsilon"]["lower_bound"] < 1
    assert plain["epsilon"]["lower_bound"] > 0
    assert defended["defense"]["undefended"] == plain["target"]
    assert defended["defense"]["labels_changed"] > 0.1
    assert (defended["models_trained"], again["models_trained"]) == (3, 0)


def test_scaling_and_whitening_learn_nothing_from_the_members():
    members, reference = blobs(30), blobs(50, seed=1)
    recipe = SgdMlp(
        hidden=[4], epochs=2, batch_size=1, hardware=ONE_THREAD
    )  # some batches are empty
    model = DpSgd().private(recipe, reference).fit(members, 0)
    np.testing.assert_allclose(model.encoder.centre, reference.features.mean(axis=0))

    def whitener(members_seed, reference_seed):
        members, reference = (
            Records.from_labels(*patterns(20, seed=s)) for s in (members_seed, reference_seed)
        )
        learner = DpSgd().private(FastNet(width=4, epochs=1, hardware=ONE_THREAD), reference)
        return learner.fit(members, 0).module.whitener

    assert torch.equal(whitener(0, 1), whitener(2, 1))
    assert not torch.equal(whitener(0, 1), whitener(0, 2))


@pytest.mark.parametrize(
    "recipe", [WideResNet(width=1, learning_rate=0.2), HistologyCnn(learning_rate=0.3)], ids=type
)
@pytest.mark.slow
def test_image_networks_learn_privately_and_load_again(recipe, tmp_path):
    records = Records.from_labels(*patterns(120))
    recipe = dataclasses.replace(recipe, epochs=4, batch_size=30, hardware=ONE_THREAD)
    model = Lab(tmp_path).fit("target", DpSgd(epsilon=1000).private(recipe, records), records, 0)
    assert np.mean(model.logits(records).argmax(axis=1) == records.labels) > 0.6


def test_what_cannot_be_trained_privately_is_refused(tmp_path):
    for settings in ({"target": CatBoost()}, {"target": Mlp(), "shadow": CatBoost()}):
        with pytest.raises(InputError, match="needs a network"):
            run(tmp_path, defense=DpSgd(), **settings)
    assert not list(tmp_path.rglob("entry.json"))
    records = Records.from_labels(*patterns(20))
    with pytest.raises(InputError, match="cannot replace"):
        DpSgd().private(Timm(name="test_efficientnet"), records).fit(records, 0)
