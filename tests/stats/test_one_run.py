import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mia.stats.one_run import best_guesses, lower_bound


@pytest.mark.parametrize(
    ("canaries", "guesses", "right", "delta", "bound"),
    [
        (100, 100, 75, 0, 0.702),  # the first two are in Steinke et al.
        (100, 100, 75, 1e-4, 0.699),
        (1000, 100, 75, 1e-4, 0.673),
        (100_000, 1510, 1439, 1e-5, 2.676),
    ],
)
def test_known_bounds(canaries, guesses, right, delta, bound):
    assert lower_bound(canaries, guesses, right, delta, 0.05) == pytest.approx(bound, abs=1e-3)


@given(st.integers(1, 400), st.floats(0, 1))
def test_without_delta_it_is_the_log_odds_of_clopper_and_pearsons_bound(guesses, share):
    right = round(share * guesses)
    low = stats.binomtest(right, guesses, alternative="greater").proportion_ci(0.95).low
    pure = lower_bound(500, guesses, right, 0, 0.05)
    assert pure == pytest.approx(max(special.logit(low), 0), abs=1e-6)
    assert 0 <= lower_bound(500, guesses, right, 1e-4, 0.05) <= pure + 1e-9


def test_it_is_nearly_reached_and_seldom_exceeded_by_randomised_response():
    rng, bounds = np.random.default_rng(0), []
    for _ in range(100):
        coins = rng.random(400) < 0.5
        told = coins == (rng.random(400) < special.expit(1.0))
        bounds.append(best_guesses([told + rng.random(400)], coins, 0, 0.05).bound)
    assert np.mean(np.array(bounds) > 1) <= 0.05
    assert np.median(bounds) > 0.65


def test_trying_many_scores_proves_nothing_of_coins_that_they_do_not_know():
    rng = np.random.default_rng(0)
    runs = [best_guesses(rng.random((20, 400)), rng.random(400) < 0.5, 0, 0.05) for _ in range(40)]
    assert sum(run.bound > 0 for run in runs) <= 4
