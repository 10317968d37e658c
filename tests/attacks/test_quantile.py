"""The quantile and Gaussian attacks, on a signal whose conditional distribution is known."""

import numpy as np
import pytest
from helpers import ONE_THREAD, QUICK_TREES, blobs, run
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mia.attacks.attacker import Attacker
from mia.attacks.gaussian import Gaussian
from mia.attacks.quantile import Quantile
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.attacks.regressors.mlp import MlpRegressor
from mia.data.records import Records
from mia.stats.pinball import pinball_loss
from mia.training.families import Normal, QuantileGrid, normal_quantile
from mia.training.regression import SignalData

FPR = np.array([0.01, 0.05, 0.2])
REGRESSORS = pytest.mark.parametrize(
    "regressor",
    [
        MlpRegressor(hidden=[32, 32], batch_size=256, learning_rate=0.003, hardware=ONE_THREAD),
        CatBoostRegressor(depth=3, learning_rate=0.1, hardware=ONE_THREAD),
    ],
    ids=["mlp", "catboost"],
)


def location_and_scale(records):
    x = records.features
    return 2 * x[:, 0] * (2 * records.labels - 1), 0.5 + x[:, 1]


class KnownTarget:
    def __init__(self, noise):
        self.noise = noise

    def logits(self, records):
        location, scale = location_and_scale(records)
        signal = location + scale * self.noise.rvs(len(records), random_state=len(records))
        return np.eye(2)[records.labels] * signal[:, None]


def sample(n, seed):
    rng = np.random.default_rng(seed)
    return Records.from_labels(rng.random((n, 2)), rng.integers(2, size=n))


def assess(attack, noise, n_public=20_000):
    """The attack's thresholds on fresh records, and each record's exact chance to reach them."""
    attacker = Attacker(
        target=KnownTarget(noise),
        candidates=sample(10_000, 1),
        public=sample(n_public, 2),
        held_out=sample(10, 3),
        fpr=FPR,
        seed=0,
        shadows=None,
        public_shadows=None,
        fit=None,
        backbone=None,
        remember=None,
        regress=lambda regressor, task, trials: regressor.regress(task, 0),
    )
    assessed = attack.score(attacker).candidates
    location, scale = (part[:, None] for part in location_and_scale(attacker.candidates))
    chance = noise.sf((assessed.thresholds - location) / scale)
    best = pinball_loss(location + scale * noise.isf(FPR), assessed.signal, FPR).mean(axis=0)
    regret = pinball_loss(assessed.thresholds, assessed.signal, FPR).mean(axis=0) / best
    return chance, regret, attacker.candidates


@REGRESSORS
@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.slow
def test_the_pinball_minimiser_has_the_nominal_fpr(regressor, shift):
    """Theorem 1, with skewed noise that a Gaussian fit would get wrong."""
    chance, regret, records = assess(Quantile(regressor=regressor, shift=shift), stats.gumbel_r())
    np.testing.assert_allclose(chance.mean(axis=0), FPR, rtol=0.3)
    assert regret.max() < 1.1
    for group in (records.features[:, 1] > 0.5, records.labels == 0):
        np.testing.assert_allclose(chance[group, 1:].mean(axis=0), FPR[1:], rtol=0.3)


@REGRESSORS
def test_the_gaussian_attack_recovers_a_normal_signal(regressor):
    chance, regret, _ = assess(Gaussian(regressor=regressor), stats.norm())
    np.testing.assert_allclose(chance.mean(axis=0), FPR, rtol=0.25)
    assert regret.max() < 1.05


@REGRESSORS
def test_without_the_label_thresholds_are_those_of_the_paper(regressor):
    with_label = assess(Gaussian(regressor=regressor), stats.norm(), 3000)[1]
    without = assess(Gaussian(regressor=regressor, use_label=False), stats.norm(), 3000)[1]
    assert (without > 1.2 * with_label).all()


def noise_task(family, use_label=True, spread=1.0):
    rng, records = np.random.default_rng(0), blobs(300)
    signal = spread * rng.normal(size=300)
    train, validation = slice(200), slice(200, None)
    return SignalData(
        records.take(train), signal[train], records.take(validation), signal[validation],
        family, use_label,
    )  # fmt: skip


@REGRESSORS
@pytest.mark.parametrize("family", [Normal(), QuantileGrid(12)], ids=["normal", "grid"])
class TestRegressors:
    def test_stop_early_on_noise(self, regressor, family):
        task = noise_task(family)
        fitted = regressor.regress(task, 0)
        assert len(fitted.curves["validation_loss"]) < 150
        ideal = task.validation_loss(np.zeros((100, 2))) if family == Normal() else None
        ideal = ideal or task.validation_loss(np.tile(normal_quantile(family.fpr), (100, 1)))
        assert task.validation_loss(fitted.predict(task.validation)) < 1.1 * ideal

    def test_ignore_the_label_when_told_to(self, regressor, family):
        task = noise_task(family, use_label=False)
        fitted, records = regressor.regress(task, 0), task.validation
        relabelled = Records(records.features, records.labels[::-1], records.ids, records.classes)
        np.testing.assert_array_equal(fitted.predict(records), fitted.predict(relabelled))

    def test_survive_a_constant_signal(self, regressor, family):
        task = noise_task(family, spread=0.0)
        outputs = regressor.regress(task, 0).predict(task.validation)
        assert np.isfinite(family.z_scores(outputs, np.ones(100))).all()

    def test_predict_the_same_after_saving(self, regressor, family, tmp_path):
        task = noise_task(family)
        fitted = regressor.regress(task, 0)
        fitted.save(tmp_path)
        loaded = regressor.load(tmp_path)
        np.testing.assert_array_equal(loaded.predict(task.train), fitted.predict(task.train))


@given(st.integers(0, 10_000), st.integers(2, 40))
def test_thresholds_never_cross_and_agree_with_the_scores(seed, n_levels):
    rng, grid = np.random.default_rng(seed), QuantileGrid(n_levels)
    outputs = rng.normal(size=(50, n_levels)).round(1)  # crossing and tied
    signal = 2 * rng.normal(size=50)
    fpr = np.sort(10 ** rng.uniform(-6, -0.01, size=8))[::-1]
    thresholds = grid.thresholds(outputs, fpr)
    assert (np.diff(thresholds) > 0).all()
    by_score = grid.z_scores(outputs, signal)[:, None] >= normal_quantile(fpr)
    np.testing.assert_array_equal(by_score, signal[:, None] >= thresholds)


def test_a_grid_of_normal_quantiles_is_that_normal_at_every_level():
    grid, fpr = QuantileGrid(12), np.array([0.9, 0.03, 0.005, 1e-6])
    outputs = stats.norm(3, 2).isf(grid.fpr)[None]
    np.testing.assert_allclose(
        grid.thresholds(outputs, fpr)[0], stats.norm(3, 2).isf(fpr), atol=1e-4
    )
    assert grid.z_scores(outputs, np.array([23.0])) == pytest.approx(10, abs=1e-4)


@pytest.mark.parametrize("regressor", [QUICK_TREES, MlpRegressor(epochs=3)], ids=["trees", "mlp"])
@pytest.mark.slow
def test_search_is_repeatable_and_cached(regressor, tmp_path):
    attacks = [Gaussian(regressor=regressor, search_trials=4)]
    first, cached, elsewhere = (run(tmp_path / name, attacks=attacks) for name in "aab")
    assert first.summary["tuned"]["gaussian regressor"]["type"] == type(regressor).__name__
    assert first.scores.equals(cached.scores)
    assert first.scores.equals(elsewhere.scores)
    assert len(list(tmp_path.glob("a/v1/searches/*/entry.json"))) == 1
