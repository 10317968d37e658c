"""The promises about whole runs, checked by simulation."""

import numpy as np
import pytest
from helpers import EVERY_ATTACK, Kernel, TrainedElsewhere, run
from scipy import stats

from mia.data.split import RandomSplit

pytestmark = pytest.mark.slow
LEVELS = [0.02, 0.1]


def simulate(cache, n_splits, **overrides):
    """Each attack's figures over random splits of one dataset."""
    runs = [
        run(cache, attacks=EVERY_ATTACK, fpr=LEVELS, seed=seed, **overrides).summary["attacks"]
        for seed in range(n_splits)
    ]
    return {rows[0]["name"]: rows for rows in zip(*runs, strict=True)}


def calibrated(rows, level, rate):
    return [row["at_fpr"][LEVELS.index(level)]["calibrated"][rate] for row in rows]


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    # 99 calibration records, so that both levels can be met exactly.
    split = RandomSplit(nonmember=0.25, calibration=0.2475)
    return simulate(tmp_path_factory.mktemp("cache"), 70, split=split)


@pytest.fixture(scope="module")
def innocent(tmp_path_factory):
    return simulate(
        tmp_path_factory.mktemp("cache"), 40, target=TrainedElsewhere(), shadow=Kernel()
    )


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", [attack.name for attack in EVERY_ATTACK])
def test_calibrated_fpr_holds_on_average_over_splits(leaky, name, level):
    fpr = calibrated(leaky[name], level, "fpr")
    assert np.mean(fpr) == pytest.approx(level, abs=3 * stats.sem(fpr))


@pytest.mark.parametrize("name", [attack.name for attack in EVERY_ATTACK])
def test_a_leaky_target_is_caught(leaky, name):
    assert np.mean(calibrated(leaky[name], 0.1, "tpr")) > 3 * 0.1


@pytest.mark.parametrize("name", [attack.name for attack in EVERY_ATTACK])
def test_a_target_that_never_saw_the_members_shows_nothing(innocent, name):
    auc = [row["auc"] for row in innocent[name]]
    assert np.mean(auc) == pytest.approx(0.5, abs=3 * stats.sem(auc))
    tpr = calibrated(innocent[name], 0.1, "tpr")
    assert np.mean(tpr) <= 0.1 + 3 * stats.sem(tpr)
