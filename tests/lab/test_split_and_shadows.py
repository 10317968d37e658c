import numpy as np
import pytest
from helpers import blobs
from hypothesis import given
from hypothesis import strategies as st

from mia.data.split import ROLES, RandomSplit
from mia.errors import InputError
from mia.lab.shadows import ShadowPlan, Shadows


@given(st.integers(100, 500), st.floats(0.1, 0.55), st.integers(0, 1000))
def test_roles_are_disjoint_and_use_every_record(n, member, seed):
    split = RandomSplit(member=member).apply(blobs(n), seed)
    assert sorted(np.concatenate([split[role].ids for role in ROLES])) == list(range(n))
    assert len(split.member) == pytest.approx(member * n, abs=1)


def test_the_seed_alone_decides_the_split():
    first, again, other = (RandomSplit().apply(blobs(), seed).member.ids for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_shares_below_one_leave_records_unused():
    split = RandomSplit(member=0.29, public=0.1).apply(blobs(100), 0)
    assert [len(split[role]) for role in ROLES] == [29, 15, 15, 10]


def test_impossible_splits_are_refused():
    with pytest.raises(InputError, match="add up to 1"):
        RandomSplit(member=0.7)
    with pytest.raises(InputError, match="'nonmember', which needs 10"):
        RandomSplit().apply(blobs(50), 0)


def plan_for(n_candidates, n_public, target_size, seed=0):
    records = blobs(n_candidates + n_public)
    candidates, public = records.take(slice(n_candidates)), records.take(slice(n_candidates, None))
    return ShadowPlan(candidates, public, target_size, seed)


@pytest.mark.parametrize(
    ("n_candidates", "n_public", "group_size", "shadow_size"),
    [(200, 50, 2, 100), (150, 80, 2, 100), (150, 10, 2, 80), (201, 500, 2, 101), (250, 80, 3, 100)],
)
def test_shadows_match_a_target_of_100(n_candidates, n_public, group_size, shadow_size):
    plan = plan_for(n_candidates, n_public, 100)
    assert (plan.group_size, plan.shadow_size) == (group_size, shadow_size)


@given(st.integers(10, 60), st.integers(20, 200), st.integers(8, 100), st.integers(0, 1000))
def test_each_group_shares_out_the_candidates(target_size, n_others, n_public, seed):
    plan = plan_for(target_size + n_others, n_public, target_size, seed)
    size = plan.group_size
    seen = Shadows(plan, [None] * (2 * size)).trained_on(plan.candidates)
    for group in (seen[:size], seen[size:]):
        times = group.sum(axis=0)
        assert times.min() == 1
        assert times.max() <= 2
        assert (times > 1).sum() <= -len(plan.pool) % size
    assert (seen[:size] != seen[size:]).any()
    assert {len(np.unique(plan.rows(index))) for index in range(2 * size)} == {plan.shadow_size}


def test_the_mask_is_what_each_shadow_trains_on():
    plan = plan_for(150, 80, 100)
    everyone = blobs(230)
    for index, seen in enumerate(Shadows(plan, [None] * 3).trained_on(everyone)):
        np.testing.assert_array_equal(plan.job(index).records().features, everyone.features[seen])
