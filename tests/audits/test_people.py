"""People with several rows: the person is split, attacked and counted."""

import dataclasses

import helpers
import numpy as np
import pandas as pd
import pytest
from helpers import Kernel, Spy, blobs, halves, kinds, message, outcome, run
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import mia
from mia.attacks.lira import Lira
from mia.attacks.surrogate.gaussian_process import Kernel as Covariance
from mia.data.member_list import ListedSplit
from mia.data.records import Records
from mia.errors import InputError
from mia.models.forest import RandomForest
from mia.report.results import Results
from mia.stats.people import People

QUICK = {"attacks": "marginal", "fpr": 0.05}


def people(n=300, rows=5, seed=0, scatter=0.2):
    """Features, labels and the person of each row."""
    rng, centres = np.random.default_rng(seed), blobs(n, 5, seed=seed)
    person = np.arange(n).repeat(rows)
    features = centres.features[person] + rng.normal(0, scatter, (len(person), 6))
    return features, centres.labels[person], person


def pair(values):
    return values[: len(values) // 2], values[len(values) // 2 :]


X, Y, PERSON = people()
SIDES = halves(X, Y)
FOREST = RandomForestClassifier(10, random_state=0).fit(*SIDES["members"])
STRANGER = LogisticRegression().fit(*people(seed=1)[:2]).predict_proba


@given(st.lists(st.integers(0, 9), min_size=1), st.integers(0, 99))
def test_people_against_pandas(names, seed):
    rng, people = np.random.default_rng(seed), People.of(np.array(names), len(names))
    scores = pd.Series(rng.normal(size=len(names)))
    expected = scores.groupby(names).sum() / np.sqrt(scores.groupby(names).size())
    np.testing.assert_allclose(people.pooled(scores.to_numpy(), 0), expected)
    assert people.of_row[people.random_rows(rng)].tolist() == list(range(len(people)))
    order = people.shuffled_rows(rng)
    assert sorted(order) == list(range(len(names)))
    assert np.count_nonzero(np.diff(people.of_row[order])) == len(people) - 1


@pytest.mark.parametrize("rows", [5, 20])
@pytest.mark.slow
def test_a_model_that_saw_none_of_them_is_not_accused(rows):
    outcomes, unnamed = [], []
    for seed in range(2, 32):
        features, labels, person = people(200, rows, seed)
        sides = halves(STRANGER(features), labels)
        outcomes.append(outcome(mia.audit(np.asarray, **sides, **QUICK, person=pair(person))))
        unnamed.append(mia.audit(np.asarray, **sides, **QUICK))
    assert outcomes.count("none_found") >= 29
    assert [outcome(each) for each in unnamed].count("none_found") < 27
    assert all("name the person" in message(each, "clustered") for each in unnamed)


def test_clustered_features_are_named_as_that_and_are_no_shift_by_person():
    order = np.r_[np.random.default_rng(0).permutation(750), 750 + np.arange(750)[::-1]]
    sides = halves(X[order], Y[order])
    unnamed = mia.audit(STRANGER, **sides, **QUICK)
    assert "clustered" in kinds(unnamed)
    assert "name the person" in unnamed.summary["verdict"]["message"]
    named = mia.audit(STRANGER, **sides, **QUICK, person=pair(PERSON[order]))
    assert (outcome(named), kinds(named)) == ("none_found", set())


def test_clusters_that_were_split_by_row_are_noticed_unless_the_rows_are_named_apart():
    features, labels, _ = people(100, 10, scatter=0.05)
    order = np.random.default_rng(0).permutation(1000)
    sides = halves(features[order], labels[order])
    assert kinds(mia.audit(STRANGER, **sides, **QUICK)) == {"clustered"}
    assert not kinds(mia.audit(STRANGER, **sides, **QUICK, person=pair(order)))


def test_sorted_or_repeated_rows_do_not_look_clustered():
    records = blobs(1500, 5)
    answers = STRANGER(records.features)
    order = np.concatenate([half[np.argsort(answers[half, -1])] for half in pair(records.ids)])
    assert kinds(
        mia.audit(np.asarray, **halves(answers[order], records.labels[order]), **QUICK)
    ) == {"no_features", "no_weights"}
    coarse = halves(records.features[:, :3].round(), records.labels)
    model = LogisticRegression().fit(*coarse["members"])
    assert kinds(mia.audit(model, **coarse, **QUICK)) == {"repeated_rows"}


def test_folds_shadows_and_counts_go_by_person():
    given_rows = []

    def train(features, labels):
        given_rows.append(np.isin(X[:, 0], features[:, 0]))
        return RandomForestClassifier(10).fit(features, labels)

    options = {"attacks": ["lira", spy := Spy()], "n_shadows": 2, "fpr": 0.05}
    results = mia.audit(FOREST, **SIDES, **options, train=train, person=pair(PERSON))
    assert [np.isin(seen.reshape(-1, 5).sum(axis=1), [0, 5]).all() for seen in given_rows] == [1, 1]
    assert (spy.seen[0].public.people.sizes == 5).all()
    assert (results.summary["people"]["member"], results.summary["records"]["member"]) == (150, 750)
    scores = results.scores.query("attack == 'lira'")
    assert (scores.groupby(PERSON)[["fold", "score", "p_value", "id"]].nunique() == 1).all(
        axis=None
    )
    members = scores.query("role == 'member'").drop_duplicates("person")
    lira = results.summary["attacks"][0]
    assert lira["at_fpr"][0]["calibrated"]["tpr"] == (members["p_value"] <= 0.05).mean()
    assert sum(row["members"] for row in lira["classes"]) == 150
    assert results.roc("lira").auc == pytest.approx(lira["auc"])
    assert "150 and 150 people" in results.to_html()


def test_pooling_a_persons_rows_finds_more():
    rng, person = np.random.default_rng(0), np.arange(600).repeat(8)
    answers = rng.normal([[0.5], [0]], 1, (2, 2400))
    by_row, by_person = (
        helpers.audit_answers(*answers, attacks="marginal", **options)["attacks"][0]["auc"]
        for options in ({}, {"person": pair(person)})
    )
    # For normal scores, Phi(shift sqrt(rows / 2)).
    assert (by_row, by_person) == pytest.approx((0.638, 0.841), abs=0.03)


def test_the_surrogate_predicts_a_person_without_any_of_their_rows():
    rng, person = np.random.default_rng(0), np.array([0, 1, 1, 2, 2, 2, 3, 4, 4, 0, 5, 5])
    points, values = rng.normal(size=(12, 3)).astype("f4"), rng.normal(size=(12, 2))
    kernel = Covariance(np.ones(3, "f4") / 6, np.ones(4, "f4"), 0.1)
    ours = kernel.residuals(points, values, np.ones(12, bool), 0, person).values
    covariance = kernel.between(points, points) + kernel.nugget * np.eye(12)
    centred = values - values.mean(axis=0)
    for own in (person == each for each in range(6)):
        solved = np.linalg.solve(covariance[~own][:, ~own], centred[~own])
        expected = centred[own] - covariance[own][:, ~own] @ solved
        np.testing.assert_allclose(ours[own], expected, atol=1e-4)


def test_every_way_to_name_the_person_gives_one_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, names = pd.DataFrame(X).add_prefix("x"), np.char.add("p", PERSON.astype(str))
    model = RandomForestClassifier(5, random_state=0).fit(table[:750], Y[:750])
    first, *others = [
        mia.audit(model, **halves(table, Y), **QUICK, person=pair(PERSON)),
        mia.audit(model, **halves(table, Y), **QUICK, person=pair([("a", n) for n in PERSON])),
        mia.audit(model, **halves(table, Y), **QUICK, ids=pair(names)),
        mia.audit(model, **halves(table.assign(Who=names), Y), **QUICK, person="who"),
    ]
    saved = table.join(pd.DataFrame(model.predict_proba(table)).add_prefix("p_"))
    saved.assign(who=names, y=Y, m=PERSON < 150).to_csv("t.csv", index=False)
    for flag in ("--person", "--id"):
        options = f"--member m --label y --probabilities p_* {flag} who --attack marginal --out out"
        assert helpers.mia("audit", "t.csv", *options.split(), "--fpr", 0.05).exit_code == 0
        others.append(Results.load("out"))
    for other in others:
        assert other.summary["people"] == first.summary["people"]
        np.testing.assert_allclose(other.scores["row_score"], first.scores["row_score"])
        assert outcome(other) == outcome(first) == "leaks"


def test_people_on_both_sides():
    with pytest.raises(InputError, match=r"share 1 of the people, such as '0'"):
        mia.audit(FOREST, **SIDES, person=pair(np.r_[PERSON[:-1], 0]))
    with pytest.raises(InputError, match="person is missing for 1 of the records"):
        mia.audit(FOREST, **SIDES, person=pair(np.r_[PERSON[:-1], np.nan]))
    by_row = mia.audit(FOREST, **SIDES, **QUICK, ids=pair(np.arange(1500) % 300))
    assert by_row.summary["people"] is None
    assert "shared_people" in [lack["kind"] for lack in by_row.summary["attacker"]["lacks"]]
    numbered = mia.audit(FOREST, **SIDES, **QUICK, ids=(range(750), range(750)))
    assert "shared_people" not in kinds(numbered)


def test_members_with_more_rows_are_a_shift():
    keep = (PERSON < 150) | (np.arange(1500) % 5 < 2)
    person = PERSON[:750], PERSON[keep][750:]
    results = mia.audit(STRANGER, **halves(X[keep], Y[keep], 750), **QUICK, person=person)
    assert "the number of rows that each person has" in message(results, "shift")


def table_of_people():
    return Records.from_labels(pd.DataFrame(X).add_prefix("x").assign(who=PERSON * 1.0), Y)


def test_an_experiment_splits_and_shadows_by_person(tmp_path):
    attacks = [Lira(n_shadows=2), spy := Spy()]
    options = {"target": RandomForest(n_trees=5), "attacks": attacks, "person": "WHO"}
    results = run(tmp_path, table_of_people(), **options)
    scores = results.scores.query("attack == 'lira'")
    assert (
        scores.groupby(PERSON[scores["record"]])["role"].agg(["nunique", "size"]) == [1, 5]
    ).all(axis=None)
    assert results.summary["people"] == {
        "member": 90,
        "nonmember": 45,
        "calibration": 45,
        "public": 120,
    }
    assert results.summary["attacks"][0]["auc"] > 0.85
    [attacker] = spy.seen
    assert "who" not in attacker.candidates.features
    seen = attacker.shadows(2).trained_on(attacker.candidates)
    assert np.isin(np.bincount(attacker.candidates.people.of_row, seen[0]), [0, 5]).all()


def test_a_list_of_members_holds_whole_people(tmp_path):
    records = dataclasses.replace(blobs(400), person=np.arange(400) // 2)
    (file := tmp_path / "members.txt").write_text("\n".join(map(str, range(100))))
    assert sorted(ListedSplit(members=file).apply(records, 0).member.ids) == list(range(100))
    file.write_text("\n".join(map(str, range(99))))
    with pytest.raises(InputError, match="lacks row 99"):
        ListedSplit(members=file).apply(records, 0)
    with pytest.raises(InputError, match="no named columns"):
        run(tmp_path, target=Kernel(), person="who")
