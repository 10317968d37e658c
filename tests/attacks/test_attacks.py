import dataclasses
from dataclasses import dataclass

import numpy as np
import pytest
from helpers import Confidence, Kernel, Spy, blobs, run
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.attacks.marginal import Marginal
from mia.data.blinding import Blinded
from mia.data.records import Records
from mia.data.split import RandomSplit, Split
from mia.errors import InputError, MiaError
from mia.tasks.confidence import hinge, log_odds


@pytest.fixture
def attacker(tmp_path):
    spy = Spy()
    run(tmp_path, attacks=[spy])
    return spy.seen[0]


def test_signals_by_hand():
    logits, labels = np.array([[1.0, 4.0, 2.0], [1.0, 4.0, 2.0]], np.float32), np.array([1, 0])
    assert hinge(logits, labels).tolist() == [2, -3]
    assert hinge(logits, labels).dtype == log_odds(logits, labels).dtype == np.float64
    assert log_odds(np.array([[2000.0, 0.0, 0.0]]), np.array([0])) == 2000 - np.log(2)


@given(arrays(float, (5, 4), elements=st.floats(-8, 8)), arrays(int, 5, elements=st.integers(0, 3)))
def test_log_odds_agree_with_scipy(logits, labels):
    expected = special.logit(special.softmax(logits, axis=1)[np.arange(5), labels])
    np.testing.assert_allclose(log_odds(logits, labels), expected, atol=1e-6)


def sides(attacker, n_shadows, signal):
    """Per record, its signals under the IN shadows and under the OUT shadows."""
    shadows, records = attacker.shadows(n_shadows), attacker.candidates
    pairs = list(
        zip(shadows.signals(records, signal).T, shadows.trained_on(records).T, strict=True)
    )
    return [values[seen] for values, seen in pairs], [values[~seen] for values, seen in pairs]


def fitted_normals(samples, variance, centre):
    if variance == "pooled":
        squares = sum(((sample - sample.mean()) ** 2).sum() for sample in samples)
        std = np.sqrt(squares / sum(len(sample) - 1 for sample in samples))
    else:
        std = np.array([sample.std(ddof=1) for sample in samples])
    return stats.norm([getattr(np, centre)(sample) for sample in samples], std)


@pytest.mark.parametrize("centre", ["mean", "median"])
@pytest.mark.parametrize(
    ("n_shadows", "variance"), [(3, "pooled"), (8, "pooled"), (4, "per_record"), (7, "per_record")]
)
def test_lira_agrees_with_scipy_record_by_record(attacker, n_shadows, variance, centre):
    options = {"n_shadows": n_shadows, "variance": variance, "centre": centre, "signal": "log_odds"}
    signal = attacker.signal(attacker.candidates, "log_odds")
    inside, outside = (
        fitted_normals(side, variance, centre) for side in sides(attacker, n_shadows, log_odds)
    )
    usable = np.broadcast_to((inside.std() > 1e-5) & (outside.std() > 1e-5), signal.shape)
    assert usable.mean() > 0.95

    def check(ours, expected):
        np.testing.assert_allclose(ours[usable], expected[usable], rtol=1e-6, atol=1e-8)

    check(Lira(**options).score(attacker), inside.logpdf(signal) - outside.logpdf(signal))
    offline = OfflineLira(**options).score(attacker).candidates
    check(special.ndtr(offline.scores), outside.cdf(signal))
    check(offline.thresholds[:, 0], outside.isf(0.05))
    two_sided = OfflineLira(**options, two_sided=True).score(attacker)
    check(two_sided + np.log(2 * np.pi) / 2, -outside.logpdf(signal))


@pytest.mark.parametrize("attack", [Lira, OfflineLira])
@pytest.mark.parametrize("n_shadows", [2, 3, 5])
def test_few_and_odd_shadows_work(tmp_path, attack, n_shadows):
    summary = run(tmp_path, attacks=[attack(n_shadows=n_shadows)]).summary
    assert summary["attacks"][0]["auc"] > 0.85
    assert summary["attacks"][0]["n_shadows"] == summary["models_trained"] - 1 == n_shadows


class NeverFits:
    def fit(self, records, seed):
        raise AssertionError("trained")


@pytest.mark.parametrize(
    ("attack", "member", "needed"),
    [
        (Lira(n_shadows=3, variance="per_record"), 0.3, 4),
        (OfflineLira(n_shadows=3, variance="per_record"), 0.3, 4),
        (Lira(n_shadows=3), 0.1, 4),
        (OfflineLira(n_shadows=2, variance="per_record"), 0.1, 3),
    ],
)
def test_too_few_shadows_are_refused_before_training(tmp_path, attack, member, needed):
    split = RandomSplit(member=member)
    with pytest.raises(InputError, match=f"needs {needed}"):
        run(tmp_path, target=NeverFits(), attacks=[Marginal(), attack], split=split)
    enough = dataclasses.replace(attack, n_shadows=needed)
    assert run(tmp_path, attacks=[enough], split=split).summary["attacks"][0]["auc"] > 0.7


def test_order_and_ids_do_not_give_the_role_away():
    records = blobs(4000)
    in_file_order = Split(*(records.take(slice(at, at + 1000)) for at in range(0, 4000, 1000)))
    blinded = Blinded.of(in_file_order, seed=0)
    assert blinded.candidates.ids.tolist() == list(range(3000))
    assert stats.kruskal(*blinded.by_role(blinded.candidates.ids)).pvalue > 0.01
    np.testing.assert_array_equal(blinded.record_ids // 1000, blinded.roles)
    np.testing.assert_array_equal(records.features[blinded.record_ids], blinded.candidates.features)
    assert len({*blinded.candidates.ids, *blinded.public.ids, *blinded.held_out.ids}) == 4000


def test_a_users_attack_and_repeats_of_one_attack(tmp_path):
    results = run(tmp_path, attacks=[Marginal(), Confidence(power=2.0), Marginal()])
    marginal, own, again = results.summary["attacks"]
    assert [marginal["name"], own["name"], again["name"]] == [
        "marginal",
        "Confidence",
        "marginal#3",
    ]
    assert own["at_fpr"][0]["calibrated"] == marginal["at_fpr"][0]["calibrated"]
    assert own["at_fpr"][0]["native"] is None
    assert marginal["at_fpr"][0]["pinball_loss"] > 0


def test_scores_that_are_not_finite_are_an_error(tmp_path):
    with pytest.raises(MiaError, match="finite score"):
        run(tmp_path, attacks=[Confidence(power=np.nan)])


@dataclass(frozen=True)
class Reshaped:
    reshape: object

    def fit(self, records, seed):
        model, reshape = Kernel().fit(records, seed), self.reshape
        return type("Model", (), {"logits": lambda self, rows: reshape(model.logits(rows))})()


def test_one_binary_column_equals_two(tmp_path):
    records = blobs(n_classes=2)
    one = run(tmp_path, records, target=Reshaped(lambda z: z[:, 1] - z[:, 0]))
    np.testing.assert_allclose(one.scores["score"], run(tmp_path, records).scores["score"])


@pytest.mark.parametrize(
    ("reshape", "message"),
    [(lambda z: z[:, :2], "3 classes"), (lambda z: z * np.nan, "not finite")],
)
def test_unusable_logits_are_an_error(tmp_path, reshape, message):
    with pytest.raises(MiaError, match=message):
        run(tmp_path, target=Reshaped(reshape))


def test_the_summary_can_be_recomputed_from_the_scores(tmp_path):
    records = blobs()
    results = run(tmp_path, records, attacks=[Lira()], fpr=[0.05, 0.001])
    supported, unsupported = results.summary["attacks"][0]["at_fpr"]
    flagged = (results.scores["p_value"] <= 0.05).groupby(results.scores["role"]).mean()
    assert supported["calibrated"]["tpr"] == flagged["member"]
    assert supported["calibrated"]["fpr"] == flagged["nonmember"]
    assert unsupported["calibrated"] is unsupported["roc"] is None
    members, others = (
        records.take(results.scores.query(f"role == '{role}'")["record"].to_numpy())
        for role in ("member", "nonmember")
    )
    accuracy = np.mean(Kernel().fit(members, 0).logits(others).argmax(axis=1) == others.labels)
    assert results.summary["target"]["test_accuracy"] == accuracy


def kinds(results):
    return [finding["kind"] for finding in results.summary["findings"]]


def test_findings(tmp_path):
    assert kinds(run(tmp_path, attacks=[Lira()])) == []
    assert kinds(run(tmp_path, fpr=[0.001])) == ["too_few_records"]
    assert kinds(run(tmp_path, attacks=[Lira()], shadow=Kernel(2.0))) == ["shadow_mismatch"]
    assert kinds(run(tmp_path, attacks=[Lira()], shadow=Kernel())) == []
    assert kinds(run(tmp_path, shadow=Kernel(2.0))) == []
    large_target = RandomSplit(member=0.6)
    assert kinds(run(tmp_path, attacks=[Lira()], split=large_target)) == ["shadow_mismatch"]


def test_repeated_rows_are_counted_and_kept(tmp_path):
    half = blobs(200)
    twice = Records.from_labels(np.tile(half.features, (2, 1)), np.tile(half.labels, 2))
    results = run(tmp_path, twice)
    role = results.scores.set_index("record")["role"].reindex(range(400), fill_value="public")
    apart = role.to_numpy() != np.roll(role.to_numpy(), 200)
    [finding] = results.summary["findings"]
    assert finding["counts"] == role[apart].value_counts().to_dict()
    assert sum(results.summary["records"].values()) == 400
