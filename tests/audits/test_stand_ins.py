"""Shadows for a model whose recipe is unknown, and what the gate makes of them."""

import json

import numpy as np
import pytest
from helpers import halves, kinds, message, names, run_py
from sklearn import datasets, ensemble, linear_model, neighbors

import mia
from mia.analysis.gate import gate
from mia.data.records import Records
from mia.lab.stand_ins.estimators import LADDERS, Rung

X, Y = datasets.make_classification(600, 6, n_informative=4, flip_y=0.1, random_state=0)
SIDES = halves(X, Y)
SERVED = {"release": "api", "fpr": 0.05, "max_tpr": 0.4, "n_shadows": 4}


@pytest.fixture(autouse=True)
def few_ladders(request, monkeypatch):
    if "family" not in request.fixturenames:
        for family in ("boosting", "mlp"):
            monkeypatch.delitem(LADDERS, family)


@pytest.mark.parametrize("family", LADDERS)
@pytest.mark.parametrize(
    ("task", "labels"),
    [
        ("classification", np.r_[0, np.where(X[1:, 0] > 0, 1, 2)]),  # the first is never met
        ("regression", 100 * X[:, 0]),
        ("regression", X[:, :2] * [1, 100]),
        ("multilabel", np.c_[X[:, 0] > 0, X[:, 0] > 0.5]),
    ],
)
def test_each_family_learns_each_task(family, task, labels):
    records = Records.from_labels(X, labels, task)
    model = Rung(family, min(len(LADDERS[family]) - 1, 1 + (family != "boosting")), 1)
    outputs = model.fit(records.take(slice(1, 300)), 0).outputs(
        others := records.take(slice(300, 600))
    )
    assert outputs.shape == (300, len(records.classes))
    assert records.task.fit(outputs, others.labels).auc > 0.8
    assert not records.task.is_off_scale(outputs, others.labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "found"),
    [
        (ensemble.RandomForestClassifier(60, random_state=0), "(forest, min_samples_leaf=1)"),
        (neighbors.KNeighborsClassifier(30), "(neighbours, n_neighbors=30)"),
    ],
)
def test_the_search_finds_the_family_and_the_capacity(model, found):
    model.fit(*SIDES["members"])
    results = mia.audit(lambda batch: model.predict_proba(batch), **SIDES, **SERVED)
    assert found in message(results, "stand_ins")
    assert names(results) == ["marginal", "surrogate", "learned"]
    assert "unlike_stand_ins" not in kinds(results)


@pytest.mark.slow
def test_a_private_function_passes_with_an_allowance_and_a_misread_one_does_not():
    model = linear_model.LogisticRegression().fit(*SIDES["members"])
    summary = mia.audit(lambda batch: model.predict_proba(batch), **SIDES, **SERVED).summary
    high, allowed = summary["headline"]["tpr_interval"][1], summary["gate"]["tpr_upper_bound"]
    assert summary["gate"]["outcome"] == "passed"
    assert allowed - 0.05 == pytest.approx(summary["attacker"]["shortfall"] * (high - 0.05))
    assert "with true ones one might exceed" in gate(summary, (high + allowed) / 2)["message"]

    leaky = ensemble.RandomForestClassifier(60, random_state=0).fit(*SIDES["members"])
    swapped = mia.audit(
        lambda batch: leaky.predict_proba(batch[:, [1, 0, 3, 2, 4, 5]]), **SIDES, **SERVED
    )
    assert swapped.summary["gate"]["outcome"] == "undecided"
    assert kinds(swapped) & {"unlike_stand_ins", "misread"}


@pytest.mark.slow
def test_stand_ins_in_an_experiment(tmp_path):
    options = [f"hydra.run.dir={tmp_path}", f"cache_dir={tmp_path}/cache", "split.subset=600"]
    options += ["target=random_forest", "target.n_trees=20", "shadow=stand_in", "attack=combined"]
    assert run_py(*options).exit_code == 0
    summary = json.loads((tmp_path / "results.json").read_text())
    assert summary["tuned"]["shadows"]["found"].startswith("forest")
    [row] = summary["attacks"]
    assert (row["n_shadows"], row["reads_weights"], row["auc"] > 0.7) == (4, False, True)
