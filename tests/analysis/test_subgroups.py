"""Which kinds of record leak most, and how exposed each member is."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mia.analysis.subgroups import subgroups_of
from mia.data.records import Records
from mia.stats.exposure import bits_of
from mia.stats.roles import Roles


def found(seed, leak, offset=lambda table: 0, n=3000):
    rng = np.random.default_rng(seed)
    city = pd.Categorical(rng.choice(["Oslo", "Rome", "Bern"], n))
    table = pd.DataFrame(
        {"age": rng.integers(18, 90, n), "city": city, "noise": rng.normal(size=n)}
    )
    member = rng.random(n) < 0.5
    roles = Roles(member, ~member, ~member, np.zeros(n, np.int8))
    scores = np.asarray(rng.normal(size=n) + member * leak(table) + offset(table))
    records = Records.from_labels(table, rng.integers(2, size=n))
    return subgroups_of(records, roles, [roles.p_values(scores)], 0.01, has_labels=True)


def test_a_planted_kind_is_found_and_measured():
    [first, *_] = found(0, lambda t: 0.3 + 2 * ((t["age"] > 54) & (t["city"] == "Oslo")), n=6000)
    assert "city is Oslo" in first["description"]
    assert "age is over 5" in first["description"]
    assert first["tpr"] == pytest.approx(
        stats.norm.sf(stats.norm.isf(first["level"]) - 2.3), abs=0.12
    )


@pytest.mark.parametrize("leak", [0, 1])
def test_even_leakage_names_no_kind_though_scores_differ_by_kind(leak):
    claims = (
        found(seed, lambda _: leak, lambda t: 1.0 * (t["age"] > 60), 1200) for seed in range(40)
    )
    assert sum(map(bool, claims)) <= 2


def test_exposure_is_the_tail_probability_in_bits_also_beyond_the_records():
    calibration = np.random.default_rng(0).exponential(size=20_000)
    scores = np.array([0.1, 1, 3, 8, 15])
    np.testing.assert_allclose(bits_of(scores, calibration), scores / np.log(2), rtol=0.08)


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=60))
def test_exposure_rises_with_the_score_and_has_no_ties_at_the_top(calibration):
    bits = bits_of(np.arange(-7.0, 9), np.array(calibration, float))
    assert bits.min() >= 0
    assert (np.diff(bits) >= 0).all()
    assert (np.diff(bits[-4:]) > 0).all()
