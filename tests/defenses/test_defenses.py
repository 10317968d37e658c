import dataclasses
import functools
import shutil

import numpy as np
import pandas as pd
import plain_defenses
import pytest
from helpers import ONE_THREAD, blobs, loans
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import patterns, write_folder
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from mia.data.records import Records
from mia.data.sources.chmnist import ChMnist
from mia.data.split import MemGuardSplit, RandomSplit
from mia.defenses.dp_sgd import DpSgd
from mia.defenses.label_only import LabelOnly
from mia.defenses.memguard import MemGuard, coins
from mia.defenses.nlm import NonLocalMeans, patch_kernel
from mia.defenses.rounding import Round
from mia.defenses.top_k import TopK
from mia.defenses.wrapping import protect
from mia.errors import InputError
from mia.models.mlp import Mlp
from mia.tasks.logits import logits_of

QUICK = MemGuard(hidden=[32, 16], epochs=30, learning_rate=0.1, hardware=ONE_THREAD)
SEEDS = st.integers(0, 10_000)


def logits_like(n, sharpness, seed, n_classes=6):
    return sharpness * np.random.default_rng(seed).normal(size=(n, n_classes))


@functools.cache
def classifier(n_classes=6):
    """Members are the more confident."""
    examples = QUICK.examples(
        logits_like(200, 5, 0, n_classes), logits_like(150, 1.5, 1, n_classes)
    )
    return QUICK.learner.fit(examples, 0)


def answers(logits, budget, queries=None, secret=b"s"):
    defense, fitted = dataclasses.replace(QUICK, budget=budget), classifier(logits.shape[1])
    return defense.answer(logits if queries is None else queries, logits, fitted, secret)


@settings(max_examples=25)
@given(SEEDS, st.sampled_from([0, 0.01, 1, 5, 50, 2000]), st.booleans(), st.sampled_from([2, 6]))
@pytest.mark.slow
def test_memguard_keeps_the_label_and_gives_a_distribution(seed, sharpness, tied, n_classes):
    logits = logits_like(30, sharpness, seed, n_classes)
    logits = logits.round() if tied else logits
    released = answers(logits, budget=2)
    np.testing.assert_array_equal(released.argmax(axis=1), logits.argmax(axis=1))
    assert released.min() >= 0
    np.testing.assert_allclose(released.sum(axis=1), 1, atol=1e-12)


@settings(max_examples=12)
@given(SEEDS, st.floats(0, 0.6))
@pytest.mark.slow
def test_memguard_keeps_its_budget_for_each_query_on_average_over_coins(seed, budget):
    n_coins, [z] = 4000, logits_like(1, 4, seed)
    noise = classifier().predict(Records(-np.sort(-z)[None], np.zeros(1), np.zeros(1), ()))

    class Found:
        def predict(self, records):
            return noise.repeat(len(records), axis=0)

    queries, logits = np.arange(n_coins)[:, None], np.tile(z, (n_coins, 1))
    released = dataclasses.replace(QUICK, budget=budget).answer(queries, logits, Found(), b"s")
    full = np.abs(special.softmax(noise[0]) - special.softmax(-np.sort(-z))).sum()
    spent = np.abs(released - special.softmax(z)).sum(axis=1).mean()
    assert spent == pytest.approx(min(budget, full), abs=4 * full * 0.5 / n_coins**0.5 + 1e-12)


def test_memguard_takes_its_own_classifier_to_a_coin_toss():
    def sureness(probabilities):
        ranked = Records(-np.sort(-probabilities), np.zeros(300), np.zeros(300), ("0", "1"))
        return np.abs(classifier().classifier.logits(ranked)[:, 1])

    logits = logits_like(300, 3, 5)
    assert np.median(sureness(answers(logits, 0))) > 0.5
    assert np.median(sureness(answers(logits, 2))) < 0.1
    np.testing.assert_array_equal(answers(logits, 0), special.softmax(logits, axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 6])
def test_batched_memguard_agrees_with_one_record_at_a_time(n_classes):
    logits = [logits_like(6, sharpness, 7, n_classes) for sharpness in (0.5, 2, 4)]
    ranked, fitted = -np.sort(-np.concatenate(logits)), classifier(n_classes)
    ours = fitted.predict(Records(ranked, np.zeros(18), np.zeros(18), ()))
    plain = [plain_defenses.phase_one(fitted.classifier.weights, z) for z in ranked]
    assert (ours != ranked).any(axis=1).sum() > 12
    np.testing.assert_allclose(ours, plain, atol=1e-6)


@pytest.fixture(scope="module")
def guarded_network():
    """A float32 network, whose own rounding depends on the batch."""
    records = blobs(900, n_classes=6, width=40)
    model = Mlp(hidden=[200, 50], epochs=25, hardware=ONE_THREAD).fit(records.take(slice(300)), 0)

    def predict(features):
        return model.logits(Records(features, np.zeros(len(features)), np.zeros(0), ()))

    members, nonmembers, queries = np.split(records.features, 3)
    defense = dataclasses.replace(QUICK, budget=0.15)
    guarded = protect(predict, defense, members=members, nonmembers=nonmembers, outputs="logits")
    return guarded, queries, guarded(queries), special.softmax(predict(queries), axis=1)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 299), min_size=1, max_size=250))
@pytest.mark.slow
def test_a_repeated_query_gets_the_same_answer_in_any_batch(guarded_network, rows):
    guarded, queries, first, plain = guarded_network
    assert 0.2 < np.mean(np.abs(first - plain).sum(axis=1) > 1e-3) < 0.95  # both sides of the coin
    np.testing.assert_allclose(guarded(queries[rows]), first[rows], atol=1e-6, rtol=0)


def test_the_coin_is_uniform_and_depends_on_the_values_and_the_secret_alone():
    values = np.random.default_rng(0).integers(-50, 50, size=(3000, 4))
    tosses = coins(values, b"a")
    assert stats.kstest(tosses, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(tosses, coins(values, b"b"))[0, 1]) < 0.06
    for same in (
        values.astype(np.float64),
        -(-values * 1.0),
        pd.DataFrame(values, index=-values[:, 0]),
    ):
        np.testing.assert_array_equal(coins(same, b"a"), tosses)
    frame = loans()
    typed = frame.astype({"city": "category", "default": object})
    np.testing.assert_array_equal(coins(typed[::-1], b"a")[::-1], coins(frame, b"a"))
    assert not np.isin(coins(frame.assign(default="x"), b"a"), coins(frame, b"a")).any()


def test_a_users_pipeline_with_text_and_exact_zeros_can_be_wrapped():
    frame = loans(400).dropna()
    features, labels = frame.drop(columns="default"), frame["default"]
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    model = make_pipeline(encoder, RandomForestClassifier(10, random_state=0))
    model.fit(features[:100], labels[:100])
    known = {"members": features[:100], "nonmembers": features[100:200], "secret": "keep me"}
    first, again = (protect(model, QUICK, **known)(features) for _ in range(2))
    plain = model.predict_proba(features)
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first.argmax(axis=1), plain.argmax(axis=1))
    assert np.abs(first - plain).max() > 0.01


def test_wrapping_explains_its_mistakes():
    x = logits_like(20, 3, 0)
    for call, message in [
        (lambda: protect(lambda batch: batch, TopK())(x), "outputs='logits'"),
        (lambda: protect(lambda batch: batch, TopK(), outputs="logits")(x[0]), "one row each"),
        (lambda: protect(lambda batch: batch, QUICK), "needs `members`"),
        (lambda: protect(lambda batch: batch, DpSgd()), "changes training"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_the_simple_defenses_and_what_an_attacker_makes_of_their_zeros():
    p = np.array([[0.004, 0.7, 0.2, 0.096], [0.25, 0.25, 0.25, 0.25]])
    assert TopK(k=2).release(p).tolist() == [[0, 0.7, 0.2, 0], [0.25, 0.25, 0, 0]]
    assert TopK(k=9).release(p).tolist() == p.tolist()
    assert Round(decimals=2).release(p)[0].tolist() == [0, 0.7, 0.2, 0.1]
    assert LabelOnly().release(p).tolist() == [[0, 1, 0, 0], [1, 0, 0, 0]]
    guessed = np.exp(logits_of(TopK(k=2).release(p), TopK.floor))
    np.testing.assert_allclose(guessed[0], [0.05, 0.7, 0.2, 0.05])
    assert guessed[1].argmax() == 0
    assert np.isfinite(logits_of(np.zeros((1, 300)), Round(decimals=1).floor)).all()


@given(
    SEEDS,
    st.integers(2, 12),
    st.integers(1, 14),
    st.integers(1, 4),
    st.floats(0.1, 3),
    st.booleans(),
)
def test_non_local_means_agrees_with_its_definition(seed, width, t, f, h, authors):
    vectors = np.random.default_rng(seed).dirichlet(np.full(width, 0.3), 3)
    denoiser = NonLocalMeans(t=t, f=f, h=h, own_weight="two" if authors else "largest")
    plain = [plain_defenses.non_local_means(v, t, f, h, 2 if authors else None) for v in vectors]
    raw = dataclasses.replace(denoiser, normalise=False).denoise(vectors)
    np.testing.assert_allclose(raw, plain, rtol=1e-9, atol=1e-15)
    np.testing.assert_allclose(denoiser.denoise(vectors), raw / raw.sum(axis=1, keepdims=True))


def test_non_local_means_in_its_limits_and_across_blocks():
    np.testing.assert_allclose(patch_kernel(2), np.array([3, 8, 8, 8, 3]) / 30)
    vectors = np.random.default_rng(0).dirichlet(np.ones(30), 1000)
    np.testing.assert_allclose(NonLocalMeans(t=29, f=1, h=1e6).denoise(vectors), 1 / 30)
    assert np.isfinite(NonLocalMeans(t=3, f=1, h=1e-9).denoise(vectors)).all()
    denoise = NonLocalMeans(t=15, f=2, h=0.1).denoise
    np.testing.assert_allclose(denoise(vectors)[::-7], denoise(vectors[::-7]), rtol=1e-12)
    assert {(v.t, v.f) for v in NonLocalMeans(t=7, f=3).variants()} == {(7, 3)}


@pytest.mark.parametrize(
    ("n", "size", "calibration"), [(5010, 1000, 1010), (5000, 1000, 1000), (67_330, 10_000, 27_330)]
)
def test_the_papers_split(n, size, calibration):
    split = MemGuardSplit().apply(blobs(n), seed=0)
    sizes = {role: len(split[role]) for role in split.roles}
    assert sizes == dict.fromkeys(split.roles, size) | {"calibration": calibration}
    assert len(np.unique(np.concatenate([split[role].ids for role in split.roles]))) == n


def test_the_defender_takes_public_records_only():
    without, with_one = (RandomSplit().apply(blobs(), 0, flag) for flag in (False, True))
    for role in ("member", "nonmember", "calibration"):
        np.testing.assert_array_equal(without[role].ids, with_one[role].ids)
    assert [*with_one.defender.ids, *with_one.public.ids] == without.public.ids.tolist()
    with pytest.raises(InputError, match=r"split\.defender"):
        RandomSplit(defender=0.01).apply(blobs(), 0, True)


def test_chmnist_from_its_archive(tmp_path):
    from PIL import Image

    name = "Kather_texture_2016_image_tiles_5000"
    folder = write_folder(tmp_path / "source" / name, *patterns(16, 8, size=150), suffix=".tif")
    shutil.make_archive(tmp_path / "chmnist" / name, "zip", folder.parent)
    records = ChMnist().load(tmp_path)
    assert (records.features.shape, len(records.classes)) == ((16, 64, 64, 1), 8)
    first = Image.open(min((folder / "class0").iterdir())).convert("L").resize((64, 64))
    assert np.abs(records.features[0, ..., 0] - np.asarray(first, int)).max() <= 2
    assert ChMnist(path=folder).load(None).fingerprint == records.fingerprint
