"""The kernel regression and the combiner behind `surrogate` and `learned`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from mia.attacks.regressors import combiner
from mia.attacks.surrogate import gaussian_process
from mia.attacks.surrogate.coordinates import Coordinates
from mia.attacks.surrogate.gaussian_process import Kernel
from mia.data.modalities.distortions import DISTORTIONS, Distortion
from mia.data.modalities.images import thumbnails


def wavy(n, seed=0):
    """Two outputs that depend on the first two of four columns."""
    table = np.random.default_rng(seed).normal(size=(n, 4)).astype(np.float32)
    return table, np.column_stack([np.sin(2 * table[:, 0]), table[:, 0] * table[:, 1]])


@pytest.mark.parametrize("n_known", [40, 25])
def test_residuals_equal_those_of_scikit_learn_refitted_without_the_row(n_known):
    points, values = wavy(40)
    known = np.arange(40) < n_known
    kernel = Kernel(np.float32([1, 0.5, 0.1, 0.2]), np.float32([1, 0.5, 0.2, 0.1]), 0.05)
    ours = kernel.residuals(points, values, known, seed=0)
    theirs = WhiteKernel(kernel.nugget)
    for amplitude, rate in zip(kernel.amplitudes, [0.25, 1, 4, 16], strict=True):
        theirs += float(amplitude) * RBF((2.0 * rate * kernel.weights.astype(float)) ** -0.5)
    centred = values - values[known].mean(axis=0)
    for row in range(40):
        others = known & (np.arange(40) != row)
        fitted = GaussianProcessRegressor(theirs, optimizer=None).fit(
            points[others], centred[others]
        )
        mean, std = fitted.predict(points[[row]], return_std=True)
        np.testing.assert_allclose(ours.values[row], centred[row] - mean[0], atol=2e-4)
        assert ours.spread[row] == pytest.approx(std[0, 0], rel=1e-3)


def test_the_likelihoods_gradient_matches_differences():
    table, values = wavy(60)
    sample = Coordinates.of_table(table, np.ones(60, bool))
    logs = np.random.default_rng(0).normal(-1, 0.5, sample.groups.max() + 6)

    def loss(logs):
        return gaussian_process.negative_log_posterior(logs, sample, values)

    steps = 0.01 * np.eye(len(logs))
    differences = [(loss(logs + step)[0] - loss(logs - step)[0]) / 0.02 for step in steps]
    np.testing.assert_allclose(loss(logs)[1], differences, atol=0.02)


@pytest.mark.slow
def test_the_kernel_learns_which_columns_matter_and_blocks_lose_little(monkeypatch):
    table, values = wavy(1600)
    known = np.ones(1600, bool)
    coordinates = Coordinates.of_table(table, known)
    kernel = Kernel.fit(coordinates, values, known, seed=0)
    weight = np.bincount(coordinates.groups // 2, kernel.weights * coordinates.points.var(axis=0))
    assert weight[:2].min() > 5 * weight[2:].max()
    monkeypatch.setattr(gaussian_process, "BLOCK", 700)
    assert kernel.residuals(coordinates.points, values, known, 0).values.std() < 0.1 * values.std()


def test_steps_measure_the_distance_between_ranks():
    column = np.random.default_rng(0).lognormal(size=(340, 1)).astype(np.float32)
    points, groups = Coordinates.of_table(column, np.ones(340, bool))
    steps = points[:, groups == 0]
    distances = ((steps - steps[0]) ** 2).sum(axis=1)
    ranks = stats.rankdata(column)
    assert stats.pearsonr(distances, np.abs(ranks - ranks[0])).statistic > 0.99


@pytest.mark.parametrize("mixed", [False, True])
def test_the_combiners_gradient_matches_differences(mixed):
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(50, 3)), rng.random(50) < 0.6, mixed
    parameters = rng.normal(size=3 * 12 + 24 + 4)
    differences = optimize.approx_fprime(
        parameters, lambda at: combiner.penalised_loss(at, *arguments)[0]
    )
    gradient = combiner.penalised_loss(parameters, *arguments)[1]
    np.testing.assert_allclose(gradient, differences, atol=1e-4)


@pytest.mark.slow
def test_the_contrast_recovers_a_likelihood_ratio_without_knowing_any_member():
    # Members are N(1.5, 1) in the second column: the log ratio is 1.5 x - 1.125.
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(30_000, 2))
    evidence[:10_000, 1] += 1.5
    network = combiner.fit_combiner(evidence, np.arange(30_000) < 20_000, 0, mixed=True)
    grid = np.linspace(0, 2.5, 6)
    estimate = network(np.column_stack([np.zeros(6), grid]))
    np.testing.assert_allclose(estimate, 1.5 * grid - 1.125, atol=0.3)


@pytest.mark.slow
def test_few_negatives_among_very_many_positives_all_count():
    rng = np.random.default_rng(0)
    is_positive = np.arange(2_000_000) >= 100
    evidence = rng.normal(size=(len(is_positive), 2)) + [0, 1] * is_positive[:, None]
    low, high = combiner.fit_combiner(evidence, is_positive, 0)(np.array([[0.0, 0], [0, 1]]))
    assert high - low == pytest.approx(1, abs=0.3)


@given(st.integers(2, 40), st.integers(2, 40), st.sampled_from([1, 3]), st.integers(0, 255))
def test_distortions_keep_the_shape_and_a_flat_image_flat(height, width, channels, shade):
    pixels = np.full((2, height, width, channels), shade, np.uint8)
    for distortion in DISTORTIONS:
        changed = distortion.apply(pixels)
        assert (changed.shape, changed.dtype) == (pixels.shape, np.uint8)
        expected = 255 - shade if distortion.name == "inverted" else shade
        assert np.abs(changed.astype(int) - expected).max() <= 1
    assert (thumbnails(pixels, 8) == shade).all()


def test_zooming_keeps_the_centre_and_scales_about_it():
    ramp = np.broadcast_to(np.arange(33, dtype=np.uint8)[None, None, :, None], (1, 33, 33, 1))
    assert Distortion("enlarged").apply(ramp)[0, 0, [0, 16, 32], 0].tolist() == [4, 16, 28]
    assert Distortion("shrunk").apply(ramp)[0, 0, [0, 4, 16, 28], 0].tolist() == [5, 0, 16, 32]


def test_float32_solves_a_smooth_kernel_as_float64_does():
    table, values = wavy(500)
    kernel = Kernel(np.float32([0.3, 0.3, 0.01, 0.01]), np.float32([1, 0.1, 0, 0]), 1e-4)
    ours = kernel.residuals(table, values, np.ones(500, bool), seed=0).values
    scales = [(2.0 * rate * kernel.weights.astype(float)) ** -0.5 for rate in (0.25, 1)]
    covariance = (RBF(scales[0]) + 0.1 * RBF(scales[1]) + WhiteKernel(kernel.nugget))(table)
    assert np.linalg.cond(covariance) > 1e6
    inverse = np.linalg.inv(covariance)
    exact = inverse @ (values - values.mean(axis=0)) / inverse.diagonal()[:, None]
    assert np.linalg.norm(ours - exact) < 0.02 * np.linalg.norm(exact)
