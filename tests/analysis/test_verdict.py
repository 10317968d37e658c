"""Epsilon, the verdict, the gate and the groups, against known truths."""

import numpy as np
import pandas as pd
import pytest
from helpers import Kernel, audit_answers, blobs, run
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from mia.analysis.verdict import DELTA
from mia.data.records import Records
from mia.data.split import RandomSplit
from mia.errors import InputError
from mia.stats.epsilon import epsilon_lower_bound


def flags(count, total):
    return np.arange(total) < count


def test_epsilon_by_published_values():
    options = {"alpha": 0.05, "delta": 0}
    assert epsilon_lower_bound(flags(100, 1000), flags(10, 1000), **options) == pytest.approx(
        1.5, abs=1e-3
    )
    assert epsilon_lower_bound(flags(1000, 1000), flags(0, 1000), **options) == pytest.approx(
        5.601, abs=1e-3
    )


@given(st.integers(0, 80), st.integers(0, 50))
def test_epsilon_agrees_with_scipys_exact_intervals(true, false):
    low = stats.binomtest(true, 80).proportion_ci(0.9).low
    high = stats.binomtest(false, 50).proportion_ci(0.9).high
    expected = np.log(max(1, (low - 0.01) / high, (0.99 - high) / (1 - low)))
    bound = epsilon_lower_bound(flags(true, 80), flags(false, 50), alpha=0.1, delta=0.01)
    assert bound == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_without_leakage_few_of_100_audits_claim_any():
    rng = np.random.default_rng(0)
    audits = [audit_answers(*rng.normal(size=(2, 300)), seed=seed, fpr=0.05) for seed in range(100)]
    outcomes = [audit["verdict"]["outcome"] for audit in audits]
    assert outcomes.count("leaks") <= 5
    assert outcomes.count("untrusted") <= 2
    assert sum(audit["epsilon"]["lower_bound"] > 0 for audit in audits) <= 5
    # A threshold chosen on the records that judge it would give 0.52.
    assert np.mean([audit["attacks"][0]["accuracy"] for audit in audits]) == pytest.approx(
        0.5, abs=0.007
    )


@pytest.mark.parametrize("mu", [0.3, 1, 2])
@pytest.mark.slow
def test_on_a_gaussian_mechanism_the_bound_stays_below_the_truth(mu):
    # Balle and Wang 2018, Thm. 8.
    def excess(epsilon):
        tails = stats.norm.cdf(mu / 2 - epsilon / mu), stats.norm.cdf(-mu / 2 - epsilon / mu)
        return tails[0] - np.exp(epsilon) * tails[1] - DELTA

    truth, rng = optimize.brentq(excess, 0, 30), np.random.default_rng(0)
    for _ in range(5):
        audit = audit_answers(rng.normal(mu, 1, 4000), rng.normal(0, 1, 4000))
        assert truth / 10 < audit["epsilon"]["lower_bound"] < truth


@pytest.mark.slow
def test_the_interval_of_pooled_folds_covers_the_true_tpr():
    rng, truth = np.random.default_rng(0), stats.norm.sf(stats.norm.isf(0.05) - 1.5)
    intervals = [
        audit_answers(
            rng.normal(1.5, 1, 1500), rng.normal(0, 1, 600), attacks="marginal", fpr=0.05
        )["headline"]["tpr_interval"]
        for _ in range(150)
    ]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.92
    assert np.mean(np.diff(intervals)) < 0.2


def test_the_headline_and_epsilon_pay_for_each_attack_tried():
    rng = np.random.default_rng(0)
    answers = rng.normal(1, 1, 2000), rng.normal(0, 1, 2000)
    one, five = (audit_answers(*answers, attacks=["marginal"] * count) for count in (1, 5))
    assert five["headline"]["tpr_interval"][0] < one["headline"]["tpr_interval"][0]
    assert 0 < five["epsilon"]["lower_bound"] < one["epsilon"]["lower_bound"]


@pytest.mark.parametrize(
    ("shift", "size", "outcome"),
    [(0, 3000, "passed"), (2, 3000, "exceeded"), (0.65, 600, "undecided"), (0, 100, "undecided")],
)
def test_the_gate(shift, size, outcome):
    rng = np.random.default_rng(0)
    audit = audit_answers(rng.normal(shift, 1, size), rng.normal(0, 1, size), max_tpr=0.05)
    assert audit["gate"]["outcome"] == outcome


def test_ties_do_not_open_the_gate():
    # All members and 4% of the others share the top answer: a coin finds 25% at 1% FPR.
    audit = audit_answers(np.ones(2000), flags(80, 2000), attacks="marginal", max_tpr=0.05)
    assert audit["attacks"][0]["at_fpr"][0]["calibrated"]["tpr"] == 0
    low, high = audit["headline"]["tpr_interval"]
    assert 0.15 < low < 0.25 < high
    assert (audit["gate"]["outcome"], audit["verdict"]["outcome"]) == ("exceeded", "leaks")


class Uneven:
    """Surer of women and of the young, members or not."""

    def fit(self, records, seed):
        return self

    def logits(self, records):
        table = records.features
        return (
            (table["noise"] + 1.5 * table["woman"] + table["young"]) * (2 * records.labels - 1)
        ).to_numpy()


@pytest.mark.slow
def test_conditional_thresholds_hold_in_overlapping_groups_where_a_common_one_fails(tmp_path):
    rng = np.random.default_rng(0)
    shares = {"woman": 0.3, "young": 0.4, "rare": 0.004}
    table = pd.DataFrame({name: (rng.random(3000) < share) * 1.0 for name, share in shares.items()})
    records = Records.from_labels(
        table.assign(noise=rng.normal(size=3000)), rng.integers(2, size=3000)
    )
    split = RandomSplit(member=0.2, nonmember=0.4, calibration=0.3)
    runs = [
        run(tmp_path, records, target=Uneven(), groups=[*shares], split=split, seed=seed)
        for seed in range(30)
    ]
    points = [
        {(g["column"], g["value"]): g["at_fpr"][0] for g in each.summary["attacks"][0]["groups"]}
        for each in runs
    ]
    for group in [(column, value) for column in ("woman", "young") for value in "01"]:
        fpr = [each[group]["conditional"]["fpr"] for each in points]
        assert 0.002 < np.mean(fpr) <= 0.05 + 2 * stats.sem(fpr)
    assert np.mean([each["woman", "1"]["common"]["fpr"] for each in points]) > 0.12
    assert points[0]["rare", "1"]["conditional"] is None
    assert runs[0].scores["group_p_value"].between(0, 1, "right").all()


def test_groups_need_named_columns(tmp_path):
    with pytest.raises(InputError, match="no named columns"):
        run(tmp_path, blobs(), target=Kernel(), groups="sex")
