"""The release gate never passes a model on less than it needs, and says what would decide."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import audit_answers, blobs, halves, kinds, message, names, outcome
from helpers import mia as command
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import mia
from mia.adapters import wide
from mia.adapters.inputs import Inputs
from mia.analysis.exposure import MIN_CELL, too_small
from mia.analysis.gate import gate
from mia.analysis.words import severity_of, severity_scale
from mia.audits import budget
from mia.audits.given import subject_of
from mia.defenses.top_k import TopK
from mia.report.table import print_results
from mia.stats import best_attack
from mia.stats.intervals import Ranking, levels_tried

RECORDS = blobs(400, n_classes=5)
X, Y = RECORDS.features, RECORDS.labels
SIDES = halves(X, Y)
PRIVATE = LogisticRegression(C=0.01).fit(*SIDES["members"])
GATE = {"fpr": 0.1, "max_tpr": 0.4}


def gate_of(results):
    return results.summary["gate"]["outcome"], results.summary["gate"]["message"]


def fails(features, labels):
    raise MemoryError("no room")


def through(change):
    """The model and its refits behind a function that changes their probabilities."""

    def function(model):
        return lambda batch: change(model.predict_proba(batch))

    return {"model": function(PRIVATE), "train": lambda *data: function(clone(PRIVATE).fit(*data))}


@pytest.mark.slow
def test_a_function_with_all_its_digits_is_full_strength_as_an_api():
    options = through(np.asarray) | SIDES | GATE | {"n_shadows": 4}
    assert gate_of(mia.audit(**options, release="api"))[0] == "passed"
    assert "does not read the weights" in gate_of(mia.audit(**options))[1]


@pytest.mark.slow
def test_choosing_learned_alone_never_makes_the_gate_easier():
    usual = mia.audit(PRIVATE, **SIDES, **GATE, n_shadows=4)
    chosen = mia.audit(PRIVATE, **SIDES, **GATE, n_shadows=4, attacks="learned")
    assert chosen.summary["gate"] == usual.summary["gate"]
    ungated = mia.audit(PRIVATE, **SIDES, n_shadows=4, attacks="learned")
    assert (names(ungated), ungated.summary["attacker"]["full_strength"]) == (["learned"], False)


def test_a_full_audit_passes_a_private_model_and_names_its_attacks():
    results = mia.audit(PRIVATE, **SIDES, **GATE, n_shadows=4)
    assert results.summary["attacker"]["full_strength"]
    assert gate_of(results)[0] == "passed"
    assert gate_of(results)[1].endswith("Attacks run: marginal, surrogate, learned.")
    assert (
        results.summary["gate"]["tpr_upper_bound"] == results.summary["headline"]["tpr_interval"][1]
    )


def test_one_group_of_shadows_passes_only_with_room_to_spare():
    model = RandomForestClassifier(9, min_samples_leaf=15, random_state=0).fit(*SIDES["members"])
    summary = mia.audit(model, **SIDES, fpr=0.1, n_shadows=2).summary
    tpr, (_, high) = summary["headline"]["tpr"], summary["headline"]["tpr_interval"]
    assert tpr > 0.12
    assert "Use 4 shadows or more" in gate(summary, high + 0.01)["message"]
    assert gate(summary, high + 0.01, allow_weak=True)["outcome"] == "passed"
    assert gate(summary, high + tpr)["outcome"] == "passed"


@pytest.mark.parametrize(
    ("changes", "attacker", "remedy"),
    [
        ({"time_budget": 1e-6}, "has no shadow models", "would not fit the time budget. Raise"),
        (
            {"model": PRIVATE.predict, "train": lambda *data: clone(PRIVATE).fit(*data).predict},
            "sees only the predicted class",
            "with probabilities or logits",
        ),
        (through(lambda answers: answers.round(2)), "sees only coarse outputs", "look rounded"),
        (through(TopK(k=2).release), "sees only coarse outputs", "cut short"),
        ({"n_shadows": 0}, "has no shadow models", "n_shadows is 0"),
        ({"members": X[:200], "nonmembers": X[200:]}, "has no labels", "Give the labels"),
        ({"attacks": ["lira"], "n_shadows": 4}, "only the attacks that you chose", "`learned`"),
        (
            {"model": np.asarray} | halves(PRIVATE.predict_proba(X), Y),
            "has no features",
            "Give them",
        ),
    ],
)
@pytest.mark.slow
def test_a_weak_audit_passes_only_if_that_is_asked_for(changes, attacker, remedy):
    results = mia.audit(**{"model": PRIVATE} | SIDES | GATE | changes)
    decision, text = gate_of(results)
    assert (decision, attacker in text, remedy in text) == ("undecided", True, True)
    assert f"Attacks run: {', '.join(names(results))}." in text
    allowed = gate(results.summary, GATE["max_tpr"], allow_weak=True)
    assert (allowed["outcome"], attacker in allowed["message"]) == ("passed", True)
    assert attacker in results.summary["verdict"]["message"]


def test_an_audit_whose_train_raises_never_passes():
    results = mia.audit(PRIVATE, **SIDES, **GATE, train=fails, allow_weak=True, release="api")
    assert gate_of(results)[0] == "undecided"
    assert "failed (no room)" in gate_of(results)[1]


def test_saved_predictions_exceed_or_need_the_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ["--member", "m", "--label", "y", "--probabilities", "p*", "--out", "out"]
    options += ["--fpr", 0.1, "--max-tpr", 0.3]
    leaky = RandomForestClassifier(20, random_state=0).fit(*SIDES["members"])
    for model, flags, status, decision in [
        (PRIVATE, [], 1, "undecided"),
        (PRIVATE, ["--allow-weak"], 0, "passed"),
        (leaky, [], 1, "exceeded"),
    ]:
        table = pd.DataFrame(model.predict_proba(X)).add_prefix("p")
        table.assign(y=Y, m=RECORDS.ids < 200).to_csv("p.csv", index=False)
        assert command("audit", "p.csv", *options, *flags).exit_code == status
        summary = json.loads((tmp_path / "out" / "results.json").read_text())
        assert summary["gate"]["outcome"] == decision
    assert "cannot be told from drift" in summary["verdict"]["message"]


def test_a_column_of_ids_is_no_features():
    table = pd.DataFrame({"note": [f"note-{row}" for row in range(400)]})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    results = mia.audit(model.fit(table[:200], Y[:200]), **halves(table, Y), attacks="marginal")
    assert kinds(results) == {"no_features"}


def test_dicts_give_the_features_of_their_table():
    table = pd.DataFrame(X).add_prefix("x").assign(city=np.where(X[:, 0] > 0, "Oslo", "Bern"))
    rows = table.to_dict("records")
    pd.testing.assert_frame_equal(Inputs.of(rows).features(), Inputs.of(table).features())
    model = make_pipeline(DictVectorizer(), LogisticRegression(C=0.01)).fit(rows[:200], Y[:200])
    assert gate_of(mia.audit(model, **halves(rows, Y), **GATE, n_shadows=4))[0] == "passed"


@pytest.mark.parametrize("form", ["sparse", "dicts"])
def test_very_wide_records_keep_their_distances_in_few_columns(form, monkeypatch):
    monkeypatch.setattr(wide, "_NARROWED", 64)
    rng, topics = np.random.default_rng(0), np.arange(200) % 10
    words = (topics[:, None] * 60 + rng.integers(60, size=(200, 30))) * 1700
    counts = sparse.csr_matrix((np.ones(6000), words.ravel(), np.arange(201) * 30), (200, 2**20))
    assert counts.shape[0] * counts.shape[1] > 2**27
    if form == "dicts":
        counts = [dict.fromkeys([*row, *(-rng.integers(10**6, size=9))], 1) for row in words]
    features = Inputs.of(counts).features().to_numpy()
    assert features.shape == (200, 64)
    distances = ((features[:, None] - features) ** 2).sum(axis=2) + 1e9 * np.eye(200)
    assert (topics[distances.argmin(axis=1)] == topics).mean() > 0.95


def test_the_time_budget_counts_columns():
    def rows_audited(width):
        features = np.random.default_rng(0).normal(size=(5000, width))
        model = LogisticRegression().fit(features[:50], Y[:50] > 1)
        subject = subject_of(model, halves(features, np.resize(Y > 1, 5000)), None, "auto")
        return len(budget.Budget(4.5, subject).affordable_rows(None, 0)[0])

    assert rows_audited(20) == 5000 > 2 * rows_audited(800)


def test_answers_that_vary_are_averaged():
    tree, rng = (
        RandomForestClassifier(10, random_state=0).fit(X[:200], Y[:200]),
        np.random.default_rng(0),
    )

    def steady(batch):
        return np.log(tree.predict_proba(batch) + 0.1)

    def noisy(batch):
        return steady(batch) + rng.normal(0, 1.5, (len(batch), 5))

    def centred_by_batch(batch):
        return steady(batch) - steady(batch)[:1]

    first, *others = (
        mia.audit(model, **SIDES, attacks="marginal") for model in (steady, noisy, centred_by_batch)
    )
    assert kinds(first) == {"no_weights"}
    for results in others:
        assert "mean of 64" in message(results, "varying_answers")
        auc = results.summary["attacks"][0]["auc"]
        assert auc == pytest.approx(first.summary["attacks"][0]["auc"], abs=0.03)


def test_a_model_that_ignores_its_inputs_passes():
    sides = halves(X, Y == 0)
    model = DummyClassifier(strategy="most_frequent").fit(*sides["members"])
    results = mia.audit(model, **sides, **GATE, n_shadows=2)
    assert (outcome(results), gate_of(results)[0]) == ("none_found", "passed")


@pytest.mark.slow
def test_a_few_members_among_many_get_shadows_of_their_number():
    records = blobs(21 * 30, 5)
    sides = halves(records.features, records.labels, 30)
    results = mia.audit(DecisionTreeClassifier(random_state=0).fit(*sides["members"]), **sides)
    learned = results.summary["attacks"][-1]
    assert (learned["name"], learned["n_shadows"], learned["shadow_size"]) == ("combined", 40, 31)
    records = blobs(800, 5)
    sides = halves(records.features, records.labels, 10)
    results = mia.audit(DecisionTreeClassifier(random_state=0).fit(*sides["members"]), **sides)
    assert "Give at most 630 non-members" in message(results, "no_shadows")


# One interval, and the words for it


def test_the_scaled_bound_is_not_0_with_250_non_members():
    rng, shift = np.random.default_rng(0), stats.norm.isf(0.01) + stats.norm.ppf(0.4)
    audits = [
        audit_answers(rng.normal(shift, 1, 1000), rng.normal(0, 1, 250), attacks="marginal")
        for _ in range(20)
    ]
    assert all(each["attacks"][0]["at_fpr"][0]["calibrated"]["tpr_interval"][0] for each in audits)
    assert all(0.05 < each["headline"]["tpr_interval"][0] < 0.4 for each in audits)


@pytest.mark.parametrize("n_calibration", [60, 250, 3000])
@pytest.mark.slow
def test_the_scaled_bound_holds_where_it_is_tight(n_calibration):
    # The ROC is a straight line up to 40% FPR, so every level tried could overshoot.
    rng = np.random.default_rng(0)
    too_high = [
        best_attack.lower_bound(
            [Ranking.of(rng.uniform(0.6, 1, 500), rng.random(n_calibration)) for _ in range(2)],
            0.01,
            0.1,
        ).value
        > 0.025
        for _ in range(200)
    ]
    assert np.mean(too_high) <= 0.1


@given(st.floats(1e-4, 0.6), st.integers(1, 10**6), st.floats(1e-5, 0.05))
def test_the_levels_tried_share_the_error(level, n_calibration, tail):
    tried = levels_tried(level, n_calibration, tail)
    assert not tried or sum(tried.values()) == pytest.approx(tail)
    assert all(level <= at <= max(level, 0.5) for at in tried)


@given(st.integers(0, 10**6), st.floats(0, 3), st.integers(20, 400), st.booleans())
def test_the_headline_lies_in_the_interval_that_the_gate_reads(seed, shift, size, rounded):
    answers = np.random.default_rng(seed).normal([[shift], [0]], 1, (2, size))
    summary = audit_answers(
        *answers.round(0 if rounded else 9), attacks="marginal", fpr=0.1, max_tpr=0.3
    )
    low, high = summary["headline"]["tpr_interval"]
    assert 0 <= low <= summary["headline"]["tpr"] <= high == summary["gate"]["tpr_upper_bound"]
    assert summary["gate"]["outcome"] != "passed" or high <= 0.3
    assert summary["gate"]["outcome"] == "exceeded" or low <= 0.3 or "shift" in str(summary)


def test_too_few_non_members_for_the_level_can_still_exceed_the_limit():
    summary = audit_answers(np.full(500, 9.0), np.linspace(-2, 2, 150), max_tpr=0.05)
    assert (summary["headline"], summary["gate"]["outcome"]) == (None, "exceeded")
    assert summary["verdict"]["outcome"] == "leaks"


@pytest.mark.parametrize(
    ("tpr", "grade", "words"),
    [
        (0.015, "slight", "a little better than guessing"),
        (0.06, "moderate", "some members"),
        (0.17, "high", "many members"),
        (0.41, "severe", "reveals who was in its training data"),
    ],
)
def test_the_words_fit_the_figure(tpr, grade, words):
    shift = stats.norm.isf(0.01) + stats.norm.ppf(tpr)
    answers = np.random.default_rng(0).normal([[shift], [0]], 1, (2, 10_000))
    verdict = audit_answers(*answers, attacks="marginal")["verdict"]
    assert verdict["severity"] == grade
    assert verdict["message"].startswith(f"{grade.capitalize()} leakage")
    assert words in verdict["message"]
    assert severity_of(stats.norm.sf(stats.norm.isf(0.1) - shift), 0.1) == grade
    assert list(severity_scale(0.01).values()) == [0.03, 0.1, 0.25, 1]


def test_an_epsilon_of_next_to_nothing_is_not_stated(capsys):
    results = mia.audit(
        RandomForestClassifier(9).fit(*SIDES["members"]), **SIDES, attacks="marginal"
    )
    for bound, stated in [(0.004, False), (1.239, True)]:
        results.summary["epsilon"]["lower_bound"] = bound
        print_results(results)
        for text in (capsys.readouterr().out, results.to_html()):
            assert re.findall(r"epsilon is at least ([\d.]+\d)", text) == ["1.23"] * stated


@pytest.mark.parametrize("tpr", [0.02, 0.13])
@pytest.mark.slow
def test_the_records_that_are_asked_for_decide(tpr):
    rng, shift = np.random.default_rng(0), stats.norm.isf(0.01) + stats.norm.ppf(tpr)

    def exact(size, mean):
        return rng.permutation(mean + special.ndtri((np.arange(size) + 0.5) / size))

    options = {"attacks": "marginal", "max_tpr": 0.05}
    first = audit_answers(exact(3000, shift), exact(300, 0), **options)["gate"]
    assert first["outcome"] == "undecided"
    [wanted] = re.findall(r"about ([\d,]+) non-members instead of 300 would", first["message"])
    n = int(wanted.replace(",", ""))
    decided = [
        audit_answers(rng.normal(shift, 1, 3000), rng.normal(0, 1, n), **options)["gate"]["outcome"]
        != "undecided"
        for _ in range(20)
    ]
    assert n < 8000
    assert np.mean(decided) >= 0.6


# Classes and groups


def with_a_rare_class(rng, members, nonmembers, size=100):
    """The rare class's answers on each side are about these values."""
    labels = np.tile(np.arange(100 * size) < size, 2) * 1
    answers = rng.normal(3, 1, (2, 100 * size))
    answers[:, :size] += [[members - 3], [nonmembers - 3]]
    order = np.r_[rng.permutation(100 * size), 100 * size + rng.permutation(100 * size)]
    answers = answers.ravel()[order].reshape(2, -1)
    return audit_answers(*answers, labels[order], attacks="marginal", max_tpr=0.05)


def test_a_rare_class_that_is_given_away_exceeds_the_limit():
    summary = with_a_rare_class(np.random.default_rng(0), members=2, nonmembers=-3)
    assert summary["headline"]["tpr_interval"][1] < 0.02
    assert summary["gate"]["outcome"] == "exceeded"
    assert summary["gate"]["message"].startswith("In the class '1'")
    assert summary["verdict"]["outcome"] == "leaks"


def test_a_class_that_the_model_is_merely_surer_of_is_not_accused():
    rng = np.random.default_rng(0)
    audits = [with_a_rare_class(rng, members=9, nonmembers=9) for _ in range(10)]
    assert {each["gate"]["outcome"] for each in audits} == {"passed"}
    assert audits[0]["attacks"][0]["classes"][1]["tpr"] > 0.5


@pytest.mark.slow
def test_many_groups_do_not_add_up_to_an_accusation():
    rng, values = np.random.default_rng(0), np.arange(2000) % 20
    outcomes = [
        audit_answers(
            *rng.normal(size=(2, 2000)), attacks="marginal", groups={"town": (values, values)}
        )["verdict"]["outcome"]
        for _ in range(30)
    ]
    assert outcomes.count("leaks") <= 2


@pytest.mark.parametrize(
    ("size", "lead", "decision", "words"),
    [
        (150, 6, "exceeded", "In ward = a, the best attack finds 100%"),
        (100, 1.6, "undecided", "It probably finds over"),
        (15, 6, "passed", "Too small to judge on their own: ward = a."),
    ],
)
def test_a_named_group_is_judged_if_it_is_large_enough(size, lead, decision, words):
    rng, ward = np.random.default_rng(1), np.where(np.arange(20_000) % (20_000 // size), "b", "a")
    answers = rng.normal(size=(2, 20_000)) + np.outer([lead, 0], ward == "a")
    summary = audit_answers(
        *answers, attacks="marginal", groups={"ward": (ward, ward)}, max_tpr=0.05
    )
    assert (summary["gate"]["outcome"], words in summary["gate"]["message"]) == (decision, True)


def test_naming_more_groups_never_opens_the_gate():
    rng, rows = np.random.default_rng(0), np.arange(8000)
    ward, town = np.where(rows % 160, "b", "a"), rng.integers(50, size=8000)
    answers = rng.normal(size=(2, 8000)) + np.outer([6, 0], (ward == "a") & (rows % 800 > 0))
    for groups in ({}, {"town": (town, town)}):
        groups["ward"] = ward, ward
        summary = audit_answers(*answers, attacks="marginal", groups=groups, max_tpr=0.05)
        assert summary["gate"]["message"].startswith("In ward = a")
        assert summary["gate"]["outcome"] != "passed"


def test_no_shared_file_shows_whether_a_group_of_one_is_a_member(tmp_path):
    def shared(row):
        ward = np.where(RECORDS.ids % 200 < 60, "a", "b")
        ward = np.where(RECORDS.ids == row, "alone", ward)
        groups = {"ward": (ward[:200], ward[200:])}
        mia.audit(PRIVATE, **SIDES, **GATE, attacks="marginal", groups=groups).save(tmp_path)
        return (tmp_path / "results.json").read_text()

    member, nonmember = shared(0), shared(200)
    assert "alone" not in member
    member, nonmember = json.loads(member), json.loads(nonmember)
    assert member["exposure"] == nonmember["exposure"]
    assert member["attacks"][0]["groups"] == nonmember["attacks"][0]["groups"]
    # Ward a is left out too, or the totals would give it away.
    assert [row["members"] for row in member["attacks"][0]["groups"]] == [None, None, 140]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).filter(any), min_size=1))
def test_neither_a_small_cell_nor_the_sum_of_the_hidden_ones_shows(cells):
    counts = np.array(cells)
    hidden = too_small(*counts.T)
    assert (counts[~hidden] >= MIN_CELL).all()
    assert not hidden.any() or hidden.all() or (counts[hidden].sum(axis=0) >= MIN_CELL).all()
