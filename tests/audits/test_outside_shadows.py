"""Shadows that leave mia as arrays, and shadows that come from elsewhere."""

import stat

import numpy as np
import pandas as pd
import pytest
from helpers import Kernel, assert_typed, blobs, halves, kinds, names, outcome, run
from helpers import mia as command
from scipy import special, stats
from sklearn.ensemble import ExtraTreesClassifier

import mia
from mia.attacks.lira import Lira
from mia.errors import InputError
from mia.report.results import Results

RECORDS = blobs(600)
X, Y, IS_MEMBER = RECORDS.features, RECORDS.labels, np.arange(600) < 300


def answers(seen):
    return Kernel().fit(RECORDS.take(np.flatnonzero(seen)), 0).logits(RECORDS)


def pool(count=8, seed=0):
    """As LiRA's code draws it: each record is in half of the models."""
    seen = np.random.default_rng(seed).random((count, 600)).argsort(axis=0) < count // 2
    return np.stack(list(map(answers, seen))), seen


def audit(shadows, target=None, **options):
    target = answers(IS_MEMBER) if target is None else target
    return mia.audit(None, **halves(target, Y), shadows=shadows, fpr=0.05, **options)


def scores(results, attack):
    return results.scores.query("attack == @attack")["score"].to_numpy()


def test_a_notebook_gets_liras_scores_from_the_exported_arrays(tmp_path):
    run(tmp_path / "cache", attacks=[Lira(n_shadows=6)], export_shadows=True).save(tmp_path)
    assert stat.S_IMODE((tmp_path / "shadows.npz").stat().st_mode) == 0o600
    arrays, table = np.load(tmp_path / "shadows.npz"), pd.read_parquet(tmp_path / "scores.parquet")
    assert np.array_equal(arrays["record"], table["record"])
    assert arrays["role"].tolist() == table["role"].tolist()
    assert np.array_equal(arrays["label"], blobs().labels[arrays["record"]])

    own = special.softmax(arrays["shadow_outputs"], axis=2)[:, range(len(table)), arrays["label"]]
    np.testing.assert_allclose(arrays["shadow_signals"], special.logit(own), atol=1e-8)
    densities = []
    for side in (arrays["trained_on"], ~arrays["trained_on"]):
        signals = np.ma.array(arrays["shadow_signals"], mask=~side)
        spread = np.sqrt(signals.var(axis=0, ddof=1).mean())
        densities.append(stats.norm.logpdf(arrays["target_signal"], signals.mean(axis=0), spread))
    np.testing.assert_allclose(densities[0] - densities[1], table["score"], rtol=1e-6, atol=1e-8)
    assert np.array_equal(Results.load(tmp_path).shadows["trained_on"], arrays["trained_on"])

    run(tmp_path / "cache").save(tmp_path)
    assert not (tmp_path / "shadows.npz").exists()


@pytest.mark.slow
def test_an_audits_export_gives_the_same_scores_without_a_refit(tmp_path):
    model = ExtraTreesClassifier(10, min_samples_leaf=2, random_state=0).fit(X[:300], Y[:300])
    options = halves(X, Y) | {"attacks": ["lira", "rmia", "base", "learned"], "n_shadows": 4}
    first = mia.audit(model, **options, export_shadows=True)
    first.save(tmp_path)
    again = mia.audit(model, **options, shadows=tmp_path / "shadows.npz")
    assert (first.summary["models_trained"], again.summary["models_trained"]) == (4, 0)
    np.testing.assert_allclose(again.scores["score"], first.scores["score"], atol=1e-6)
    assert_typed(again)


@pytest.mark.slow
def test_outside_shadows_find_more_but_pass_no_gate():
    outputs, seen = pool()
    results = audit((special.softmax(outputs, axis=2), seen.astype(int)))
    marginal, *_, base = results.summary["attacks"]
    assert (base["name"], base["n_shadows"], base["shadow_size"]) == ("base", 8, None)
    assert base["auc"] > marginal["auc"] + 0.1

    private = ExtraTreesClassifier(10, max_depth=1, random_state=0).fit(X[:300], Y[:300])
    gated = mia.audit(private, **halves(X, Y), shadows=pool(4), fpr=0.05, max_tpr=0.5)
    assert "outside_shadows" in kinds(gated)
    assert gated.summary["gate"]["outcome"] == "undecided"


def test_a_score_of_ones_own_gets_lira():
    outputs, seen = pool()
    losses = -special.log_softmax([answers(IS_MEMBER), *outputs], axis=2)[:, range(600), Y]
    results = mia.audit_scores(
        *np.split(np.log(losses[0]), 2), shadows=(np.log(losses[1:]), seen), lower_is_member=True
    )
    plain, lira = results.summary["attacks"]
    assert (lira["name"], lira["auc"] > plain["auc"] + 0.1) == ("lira", True)


def test_shadows_that_saw_none_of_the_records_are_used_offline():
    outputs = [Kernel().fit(blobs(300, seed=seed), 0).logits(RECORDS) for seed in (1, 2, 3)]
    shadows = outputs, np.zeros((3, 600))
    assert names(audit(shadows))[-1] == "lira_offline"
    with pytest.raises(InputError, match="Choose lira_offline"):
        audit(shadows, attacks=["lira"])


def test_a_model_from_a_balanced_pool_shows_no_leakage_that_it_lacks():
    """The other models' masks then give its members away by their count."""
    outputs, seen = pool()
    order = np.argsort(~seen[0], kind="stable")
    private = Kernel().fit(blobs(300, seed=1), 0).logits(RECORDS)
    sides = halves(private[order], Y[order], seen[0].sum())
    shadows = outputs[1:, order], seen[1:, order]
    results = mia.audit(None, **sides, shadows=shadows)
    assert (names(results)[-1], outcome(results)) == ("lira", "none_found")
    with pytest.raises(InputError, match="would read that as leakage"):
        mia.audit(None, **sides, shadows=shadows, attacks=["base"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda outputs, seen: (outputs, seen.T), r"begin with \(shadows, 600\)"),
        (lambda outputs, seen: (outputs[:, :500], seen[:, :500]), "all records in the order"),
        (lambda outputs, seen: (outputs[:, ::-1], seen), "shadow 1 are unrelated"),
        (lambda outputs, seen: (outputs[..., :2], seen), "Shadow 1: It needs the model's 3"),
        (lambda outputs, seen: (outputs * np.nan, seen), "Shadow 1: "),
        (lambda outputs, seen: (outputs, 2 * seen), "must hold 1"),
        (lambda outputs, seen: (outputs, np.r_[[IS_MEMBER], seen[1:]]), "show who"),
        (lambda outputs, seen: (outputs, seen & ~IS_MEMBER), "show who"),
        (lambda outputs, seen: {"trained_on": seen}, "Cannot read the shadows"),
        (lambda outputs, seen: "nowhere.npz", "Cannot read the shadows"),
    ],
)
def test_shadows_that_do_not_fit_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        audit(change(*pool(4)))


def test_the_command_takes_shadows_by_the_rows_of_its_table(tmp_path):
    (outputs, seen), order = pool(4), np.random.default_rng(0).permutation(600)
    table = pd.DataFrame(answers(IS_MEMBER)).add_prefix("z").assign(y=Y, member=IS_MEMBER)
    table.iloc[order].to_csv(tmp_path / "t.csv", index=False)
    np.savez(
        own := tmp_path / "shadows.npz", shadow_outputs=outputs[:, order], trained_on=seen[:, order]
    )
    arguments = ["audit", tmp_path / "t.csv", "--logits", "z*", "--label", "y", "--attack", "lira"]
    arguments += ["--shadows", own, "--out", tmp_path]
    assert "is an input" in command(*arguments, "--export-shadows").output
    assert command(*arguments).exit_code == 0
    expected = scores(audit((outputs, seen), attacks=["lira"]), "lira")
    found = scores(Results.load(tmp_path), "lira")
    assert np.corrcoef(found, expected[order])[0, 1] > 0.999  # the folds differ
    assert np.array_equal(np.load(own)["trained_on"], seen[:, order])
