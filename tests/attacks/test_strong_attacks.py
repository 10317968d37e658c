"""`surrogate`, `learned`, `rmia` and `base`."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import ONE_THREAD, Kernel, Spy, TrainedElsewhere, blobs, loans, run
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from mia.attacks import learned, surrogate
from mia.attacks.bayesian import Base
from mia.attacks.contrast import Contrast
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.attacks.rmia import Rmia, share_beaten
from mia.attacks.surrogate import Surrogate
from mia.data.records import Records
from mia.data.sources.table import Table
from mia.data.split import RandomSplit
from mia.defenses.label_only import LabelOnly
from mia.defenses.rounding import Round
from mia.defenses.top_k import TopK
from mia.models.boosting import CatBoost
from mia.models.forest import RandomForest
from mia.tasks.classification import Classification

OURS = Surrogate(hardware=ONE_THREAD), Learned(hardware=ONE_THREAD)
FOREST = RandomForest(n_trees=30, hardware=ONE_THREAD)


def aucs(results):
    return [row["auc"] for row in results.summary["attacks"]]


def tprs(results):
    return [row["at_fpr"][0]["roc"]["tpr"] for row in results.summary["attacks"]]


@pytest.fixture
def attacker(tmp_path):
    spy = Spy()
    run(tmp_path, blobs(n_classes=5), attacks=[spy])
    return spy.seen[0]


def confidences(model, records, temperature=1):
    probabilities = special.softmax(model.logits(records) / temperature, axis=1)
    return probabilities[np.arange(len(records)), records.labels]


def by_side(attacker, n, records, temperature=1):
    """The target's confidence, and per record the lists of its IN and OUT shadows'."""
    shadows = attacker.shadows(n)
    each = np.array([confidences(model, records, temperature) for model in shadows.models]).T
    pairs = list(zip(each, shadows.trained_on(records).T, strict=True))
    inside, outside = ([values[seen == side] for values, seen in pairs] for side in (True, False))
    return confidences(attacker.target, records, temperature), inside, outside


@pytest.mark.parametrize(
    ("offline", "gamma", "trim"), [(False, 1, 0), (True, 2, 0), (False, 1.5, 0.25)]
)
def test_rmia_equals_the_pairwise_definition(attacker, offline, gamma, trim):
    def mean(samples):
        return np.array([stats.trim_mean(sample, trim) for sample in samples])

    own, inside, outside = by_side(attacker, 9, attacker.candidates, 2)
    other, _, population = by_side(attacker, 9, attacker.public, 2)
    if offline:
        own, other = own / (0.65 * mean(outside) + 0.35), other / (0.65 * mean(population) + 0.35)
    else:
        own, other = 2 * own / (mean(inside) + mean(outside)), other / mean(population)
    attack = Rmia(
        n_shadows=9, offline=offline, offline_a=0.3, gamma=gamma, temperature=2, trim=trim
    )
    np.testing.assert_allclose(attack.score(attacker), (own[:, None] / other > gamma).mean(axis=1))


@given(
    st.integers(1, 5).flatmap(lambda views: arrays(float, (views, 12), elements=st.integers(0, 3)))
)
def test_views_vote_and_ties_lose(ratios):
    own, others = ratios[:, :5], ratios[:, 5:]
    expected = [np.mean([(x > u).mean() > 0.5 for u in others.T]) for x in own.T]
    np.testing.assert_allclose(share_beaten(own, others), expected)


@pytest.mark.parametrize("offset", [0, -7])
def test_the_taylor_confidence_by_hand(offset):
    # g(1.6 - 0.6) = 8/3, g(-1) = 1/3 and g(-0.6) = 0.544.
    value = Rmia(confidence="taylor")._confidence(
        Classification(), np.array([[-1, 1.6, -0.6]]) + offset, np.array([1])
    )
    assert value == pytest.approx(8 / 3 / 3.544)


def test_base_equals_its_formula_and_ranks_as_rmia(attacker):
    own, inside, outside = by_side(attacker, 4, attacker.candidates)
    online = Base(n_shadows=4).score(attacker)
    np.testing.assert_allclose(online, np.log(own / np.hstack([inside, outside]).mean(axis=1)))
    offline = Base(n_shadows=4, offline=True, offline_scale=0.4).score(attacker)
    np.testing.assert_allclose(offline, np.log(own) - 0.4 * np.log(np.mean(outside, axis=1)))
    assert (np.diff(Rmia(n_shadows=4).score(attacker)[np.argsort(online)]) >= 0).all()


@pytest.mark.parametrize(
    ("kind", "field", "published"), [(Base, "offline_scale", 0.33), (Rmia, "offline_a", 0.3)]
)
def test_the_offline_constant_is_tuned_on_a_shadow_where_there_are_two_pairs(
    attacker, kind, field, published
):
    def scores(n, value):
        return kind(n_shadows=n, offline=True, **{field: value}).score(attacker)

    np.testing.assert_array_equal(scores(2, None), scores(2, published))
    tuned = scores(8, None)
    assert any(np.array_equal(tuned, scores(8, value)) for value in np.linspace(0, 1, 11))


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.slow
def test_ours_beat_the_published_attacks_on_boosted_trees(tmp_path, n_classes):
    target = CatBoost(iterations=80, learning_rate=0.3, hardware=ONE_THREAD)
    attacks = [Marginal(), Lira(n_shadows=4), *OURS]
    marginal, lira, plain, with_shadows = tprs(
        run(tmp_path, blobs(1500, n_classes), target=target, attacks=attacks)
    )
    assert plain > 2 * marginal
    assert with_shadows > lira


@pytest.mark.slow
@pytest.mark.usefixtures("rough_fits")
def test_a_fit_on_public_records_scores_each_candidate_alone(tmp_path):
    spy = Spy()
    run(tmp_path, blobs(n_classes=2), attacks=[spy])
    [attacker] = spy.seen
    features = attacker.candidates.features.copy()
    features[50:] += 1
    moved = dataclasses.replace(
        attacker, candidates=dataclasses.replace(attacker.candidates, features=features)
    )
    alone, together = (Surrogate(fit_on=on, hardware=ONE_THREAD) for on in ("public", "all"))
    np.testing.assert_allclose(alone.score(moved)[:50], alone.score(attacker)[:50], atol=1e-5)
    assert not np.allclose(together.score(moved)[:50], together.score(attacker)[:50], atol=0.01)


def test_a_shadow_that_plays_the_target_never_meets_its_partner(monkeypatch):
    rng, examples = np.random.default_rng(0), []
    monkeypatch.setattr(learned, "fit_combiner", lambda rows, *_: examples.append(rows) or len)
    references, first = rng.normal(size=(30, 4, 3)), rng.random((30, 2)) < 0.5
    seen = np.column_stack([first[:, 0], ~first[:, 0], first[:, 1], ~first[:, 1]])
    for _ in range(2):
        learned._imitate(references[:, 0], references, seen, np.ones(30), 2, 0)
        references[:, 1] += 1
    changed = (examples[0] != examples[1]).any(axis=1).reshape(4, 30)
    assert changed.any(axis=1).tolist() == [False, True, True, True]


@pytest.mark.parametrize("n_shadows", [2, 3, 5])
@pytest.mark.slow
def test_learned_takes_any_count_and_mismatched_shadows_do_not_spoil_it(tmp_path, n_shadows):
    attacks = [OURS[0], Learned(n_shadows=n_shadows)]
    alone, helped = aucs(
        run(tmp_path, blobs(600, 5), target=FOREST, shadow=Kernel(0.05), attacks=attacks)
    )
    assert helped > alone - 0.03 > 0.8


def test_learned_with_groups_of_three(tmp_path):
    split = RandomSplit(member=0.2, nonmember=0.2, calibration=0.2)
    attacks = [Learned(n_shadows=n) for n in (3, 7)]
    assert min(aucs(run(tmp_path, blobs(600, 5), split=split, attacks=attacks))) > 0.8


@pytest.mark.parametrize("defense", [TopK(k=1), Round(decimals=1), LabelOnly()])
@pytest.mark.slow
def test_zeros_and_ties(tmp_path, defense):
    attacks = [*OURS, Rmia(), Base(), Contrast()]
    assert min(aucs(run(tmp_path, blobs(n_classes=5), defense=defense, attacks=attacks))) > 0.65


def test_text_and_gaps(tmp_path):
    loans(500).to_csv(tmp_path / "loans.csv", index=False)
    records = Table(path=tmp_path / "loans.csv").load(tmp_path)
    assert min(aucs(run(tmp_path, records, target=FOREST, attacks=OURS))) > 0.6


@dataclass(frozen=True)
class Constant:
    def fit(self, records, seed):
        return self

    def logits(self, records):
        return np.zeros((len(records), len(records.classes)))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("scale", [0, 1])
def test_a_constant_model_or_table_shows_nothing(tmp_path, n_classes, scale):
    records = blobs(n_classes=n_classes)
    records = Records.from_labels(records.features * scale, records.labels)
    for auc in aucs(run(tmp_path, records, target=Constant(), attacks=[*OURS, Contrast()])):
        assert auc == pytest.approx(0.5, abs=0.13)


@pytest.mark.slow
def test_shards_keep_each_score_with_its_record(tmp_path, monkeypatch):
    monkeypatch.setattr(surrogate, "_CELLS_PER_SHARD", 30_000)
    results = run(tmp_path, blobs(1200, 5), attacks=OURS)
    assert len(list(tmp_path.glob("v1/arrays/*/"))) == 2 * 3
    assert min(aucs(results)) > 0.85


@pytest.mark.slow
def test_a_repeated_run_reuses_the_evidence_and_another_target_does_not(tmp_path):
    def entries():
        return len(list(tmp_path.glob("v1/arrays/*/")))

    first, again = (run(tmp_path, blobs(n_classes=5), attacks=OURS) for _ in range(2))
    assert first.scores.equals(again.scores)
    assert entries() == 2
    run(tmp_path, blobs(n_classes=5), target=Kernel(2), attacks=OURS)
    assert entries() == 4


# They fit the candidates' own outputs, so a fault here would pass for leakage.
TRANSDUCTIVE = (*OURS, Learned(n_shadows=2), Contrast())


def simulate(cache, n_splits, n_classes, **overrides):
    """(splits, attacks) of AUC, and of calibrated TPR and FPR at 10%."""
    split = RandomSplit(nonmember=0.2, calibration=0.2, member=0.4)
    runs = [
        run(
            cache,
            blobs(245, n_classes),
            attacks=TRANSDUCTIVE,
            fpr=0.1,
            split=split,
            seed=seed,
            **overrides,
        )
        for seed in range(n_splits)
    ]
    points = [[row["at_fpr"][0]["calibrated"] for row in each.summary["attacks"]] for each in runs]
    rates = (
        np.array([[point[rate] for point in row] for row in points]) for rate in ("tpr", "fpr")
    )
    return np.array(list(map(aucs, runs))), *rates


@pytest.mark.slow
@pytest.mark.usefixtures("rough_fits")
def test_the_calibrated_fpr_holds_against_a_leaky_target(tmp_path):
    _, tpr, fpr = simulate(tmp_path, 18, 5)
    assert (np.abs(fpr.mean(axis=0) - 0.1) < 3 * stats.sem(fpr)).all()
    assert (tpr.mean(axis=0) > 0.3).all()


@pytest.mark.parametrize(("n_classes", "n_splits"), [(2, 8), (5, 15)])
@pytest.mark.slow
@pytest.mark.usefixtures("rough_fits")
def test_nothing_is_found_in_a_target_that_never_saw_the_members(tmp_path, n_classes, n_splits):
    auc, tpr, _ = simulate(
        tmp_path, n_splits, n_classes, target=TrainedElsewhere(), shadow=Kernel()
    )
    errors = stats.t.ppf(0.999, n_splits - 1)  # as their spread is estimated from so few
    assert (np.abs(auc.mean(axis=0) - 0.5) < errors * stats.sem(auc)).all()
    assert (tpr.mean(axis=0) < 0.1 + errors * stats.sem(tpr)).all()
