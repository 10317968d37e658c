import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from mia.stats import operating_points
from mia.stats.calibration import leave_one_out_p_values, p_values, records_needed, upper_quantile
from mia.stats.collection import collection_p_value
from mia.stats.intervals import tpr_interval
from mia.stats.operating_points import native_point, roc_point
from mia.stats.pinball import pinball_loss
from mia.stats.roc import Roc, accuracy_at, best_threshold
from mia.stats.roles import Roles


def calibrated_point(*scores_by_role_and_level):
    *parts, level = scores_by_role_and_level
    role = np.repeat(range(3), [len(part) for part in parts])
    roles = Roles(role == 0, role == 1, role == 2, np.zeros_like(role))
    return operating_points.calibrated_point(roles.p_values(np.concatenate(parts)), roles, level)


def balanced_accuracy(members, others, calibration):
    threshold = best_threshold(np.r_[members, others, calibration], calibration)
    return accuracy_at(threshold, members, others)


tied_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=60).map(
    lambda values: np.array(values, dtype=float)
)
levels = st.sampled_from([0.02, 0.05, 0.1, 0.25, 0.5])


def test_p_values_by_hand():
    calibration = np.array([1.0, 2.0, 2.0, 3.0])
    assert p_values(np.array([4.0, 3.0, 2.0, 0.0]), calibration).tolist() == [0.2, 0.4, 0.8, 1.0]


@given(tied_scores, levels)
def test_every_exchange_of_roles_holds_the_level_exactly(scores, level):
    each_in_turn = [p_values(scores[[i]], np.delete(scores, i))[0] for i in range(len(scores))]
    assert np.mean(np.array(each_in_turn) <= level) <= level
    assert each_in_turn == leave_one_out_p_values(scores).tolist()


@pytest.mark.parametrize(("level", "needed"), [(0.01, 99), (0.001, 999), (0.003, 333), (0.9, 1)])
def test_records_needed(level, needed):
    assert records_needed(level) == needed


@given(st.floats(1e-6, 0.49) | st.integers(3, 100_000).map(lambda n: 1 / n))
def test_records_needed_is_the_fewest_that_reach_the_level(level):
    needed = records_needed(level)
    assert 1 / (needed + 1) <= level < 1 / needed


@given(tied_scores, tied_scores, levels)
def test_roc_agrees_with_scikit_learn(members, nonmembers, level):
    truth = np.r_[np.ones(len(members)), np.zeros(len(nonmembers))]
    scores = np.r_[members, nonmembers]
    fpr, tpr, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    roc = Roc.of(members, nonmembers)
    np.testing.assert_allclose([roc.fpr, roc.tpr], [fpr, tpr])
    assert roc.auc == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert roc.best_within(level)[0] == pytest.approx(tpr[fpr <= level].max())


@given(tied_scores, tied_scores, tied_scores, levels, st.integers(0, 1000))
def test_tied_scores_give_the_same_result_in_any_order(members, others, calibration, level, seed):
    def figures(members, others, calibration):
        roc = Roc.of(members, others)
        return (
            calibrated_point(members, others, calibration, level),
            roc_point(roc, len(others), level),
            roc.auc,
            balanced_accuracy(members, others, calibration),
        )

    shuffled = map(np.random.default_rng(seed).permutation, (members, others, calibration))
    assert figures(*shuffled) == figures(members, others, calibration)


def test_a_constant_score_flags_nobody():
    same = np.zeros(500)
    point = calibrated_point(same, same, same, 0.05)
    assert (point["tpr"], point["fpr"], point["precision"]) == (0, 0, None)
    assert Roc.of(same, same).auc == balanced_accuracy(same, same, same) == 0.5


def test_a_level_that_the_records_cannot_support_has_no_figure():
    scores = np.arange(99.0)
    assert calibrated_point(scores, scores, scores[:98], 0.01) is None
    assert calibrated_point(scores + 100, scores, scores, 0.01)["tpr"] == 1
    assert roc_point(Roc.of(scores, scores[:98]), 98, 0.01) is None
    assert native_point(scores > 5, scores[:98] > 5, 0.01) is None


def test_figures_match_two_normals():
    members, others, calibration = np.random.default_rng(0).normal(size=(3, 200_000))
    members += 2
    point = calibrated_point(members, others, calibration, 0.01)
    tpr = stats.norm.sf(stats.norm.isf(0.01) - 2)
    assert point["tpr"] == pytest.approx(tpr, abs=0.01)
    assert point["precision"] == pytest.approx(tpr / (tpr + 0.01), abs=0.002)
    assert Roc.of(members, others).auc == pytest.approx(stats.norm.cdf(2**0.5), abs=0.002)
    accuracy = balanced_accuracy(members, others, calibration)
    assert accuracy == pytest.approx(stats.norm.cdf(1), abs=0.003)


def test_accuracy_does_not_fit_the_noise_of_the_evaluation():
    rng = np.random.default_rng(0)
    runs = [balanced_accuracy(*rng.normal(size=(3, 100))) for _ in range(2000)]
    assert np.mean(runs) == pytest.approx(0.5, abs=3 * stats.sem(runs))


def test_upper_quantile_is_exceeded_at_its_nominal_rate():
    samples = np.random.default_rng(0).random((4000, 30))
    rates = [1 - upper_quantile(sample, np.array(0.05)) for sample in samples]
    assert np.mean(rates) == pytest.approx(0.05, abs=3 * stats.sem(rates))


@given(st.integers(0, 1000), levels)
def test_pinball_loss_agrees_with_scikit_learn(seed, level):
    signal, thresholds = np.random.default_rng(seed).normal(size=(2, 50))
    ours = pinball_loss(thresholds[:, None], signal, np.array([level])).mean()
    assert ours == pytest.approx(metrics.mean_pinball_loss(signal, thresholds, alpha=1 - level))


@pytest.mark.parametrize("hits", [0, 1, 37, 100])
def test_interval_is_clopper_pearson_when_the_threshold_is_certain(hits):
    members = np.where(np.arange(100) < hits, 1.0, -1.0)
    exact = stats.binomtest(hits, 100).proportion_ci()
    assert tpr_interval(members, np.zeros(1000), 0.5) == pytest.approx(tuple(exact), abs=1e-8)


@given(tied_scores, tied_scores, levels)
def test_interval_contains_the_estimate(members, calibration, level):
    if point := calibrated_point(members, calibration, calibration, level):
        low, high = point["tpr_interval"]
        assert 0 <= low <= point["tpr"] <= high <= 1


@pytest.mark.parametrize(
    ("members", "others", "n_members", "n_calibration", "level", "at_most"),
    [
        (stats.norm(2), stats.norm(), 1500, 750, 0.01, 1),
        (stats.norm(2), stats.norm(), 5000, 99, 0.01, 1),
        (stats.norm(), stats.norm(), 500, 500, 0.01, 1),
        (stats.norm(3, 0.3), stats.t(3), 2000, 2000, 0.02, 1),
        (stats.poisson(6), stats.poisson(2), 500, 500, 0.05, 1),
        # With many records it is no wider than it must be.
        (stats.norm(1), stats.norm(), 10_000, 10_000, 0.05, 0.975),
    ],
)
@pytest.mark.slow
def test_interval_covers_the_population_tpr(
    members, others, n_members, n_calibration, level, at_most
):
    rng, runs = np.random.default_rng(0), 1000
    truth = members.sf(others.isf(level))
    covered = 0
    for _ in range(runs):
        low, high = tpr_interval(
            members.rvs(n_members, random_state=rng),
            others.rvs(n_calibration, random_state=rng),
            level,
        )
        covered += low <= truth <= high
    assert 0.95 - 2 * np.sqrt(0.95 * 0.05 / runs) <= covered / runs <= at_most


def test_the_collections_p_value_holds_even_if_the_folds_agree_entirely():
    rng, is_asked, folds = np.random.default_rng(0), np.arange(60) % 30 < 10, np.arange(60) // 30
    halves = rng.normal(size=(400, 30))
    p_values = [collection_p_value(np.tile(half, 2), is_asked, folds) for half in halves]
    assert np.mean(np.array(p_values) <= 0.1) < 0.1 + 3 * np.sqrt(0.09 / 400)
    wanted = stats.mannwhitneyu(halves[0, :10], halves[0, 10:], alternative="greater").pvalue
    assert p_values[0] == pytest.approx(wanted)
