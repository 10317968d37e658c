"""Regression and multi-label experiments."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import ONE_THREAD, QUICK_TREES, assert_typed, command, run
from sklearn import datasets, ensemble, metrics

from mia.attacks.bayesian import Base
from mia.attacks.classifier import Classifier
from mia.attacks.contrast import Contrast
from mia.attacks.correctness import Correctness
from mia.attacks.entropy import Entropy
from mia.attacks.gaussian import Gaussian
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.lira_offline import OfflineLira
from mia.attacks.marginal import Marginal
from mia.attacks.quantile import Quantile
from mia.attacks.rmia import Rmia
from mia.attacks.surrogate import Surrogate
from mia.data.records import Records
from mia.data.sources.table import Table
from mia.defenses.top_k import TopK
from mia.errors import InputError
from mia.lab.lab import Lab
from mia.models.boosting import CatBoost
from mia.models.forest import RandomForest
from mia.models.mlp import Mlp
from mia.report.results import Results

X, VALUES = datasets.make_regression(500, 5, n_targets=2, noise=60, random_state=0)
VALUES = VALUES * [1, 1e4] + [0, 1e9]
DATA = {
    "one value": Records.from_labels(X, VALUES[:, 1], "regression"),
    "values": Records.from_labels(X, VALUES, "regression"),
    "labels": Records.from_labels(X, np.median(VALUES, axis=0) < VALUES, "multilabel"),
}
FOREST = RandomForest(n_trees=20, hardware=ONE_THREAD)
TARGETS = {
    "forest": FOREST,
    "catboost": CatBoost(iterations=40, hardware=ONE_THREAD),
    "mlp": Mlp(hidden=[32], epochs=40, learning_rate=0.01, hardware=ONE_THREAD),
}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_targets_learn_and_answer_the_same_from_the_cache(data, target, tmp_path):
    train, test = DATA[data].take(slice(400)), DATA[data].take(slice(400, None))
    outputs = TARGETS[target].fit(train, 0).outputs(test)
    if data == "labels":
        assert metrics.roc_auc_score(test.labels, outputs) > 0.85
    else:
        assert metrics.r2_score(test.labels, outputs, multioutput="raw_values").min() > 0.5
    np.testing.assert_array_equal(
        Lab(tmp_path).fit("", TARGETS[target], train, 0).outputs(test), outputs
    )


def test_the_forest_predicts_as_scikit_learns():
    records = Records.from_labels(
        X, (VALUES[:, 0] - VALUES[:, 0].mean()) / VALUES[:, 0].std(), "regression"
    )
    inputs = records.modality.embedded(X)
    theirs = ensemble.RandomForestRegressor(20, min_samples_leaf=9, random_state=3).fit(
        inputs, records.labels[:, 0]
    )
    ours = dataclasses.replace(FOREST, min_samples_leaf=9).fit(records, 3).outputs(records)
    np.testing.assert_allclose(ours[:, 0], theirs.predict(inputs), atol=0.02)


@pytest.mark.parametrize("data", ["values", "labels"])
@pytest.mark.slow
def test_every_attack_finds_an_overfitted_forests_members_or_says_why_not(data, tmp_path):
    attacks = [
        Marginal(), Contrast(), Surrogate(), Learned(), Lira(), OfflineLira(), Base(), Rmia(),
        Gaussian(regressor=QUICK_TREES), Quantile(regressor=QUICK_TREES, n_levels=4), Classifier(),
    ]  # fmt: skip
    on_probabilities = [Correctness(), Entropy(), Base(temperature=2)]
    refused = [Rmia(confidence="taylor"), Classifier(network="small")]
    (attacks if data == "labels" else refused).extend(on_probabilities)

    results = run(tmp_path, DATA[data], target=FOREST, attacks=attacks)
    assert_typed(results)
    assert results.summary["verdict"]["outcome"] == "leaks"
    assert min(row["auc"] for row in results.summary["attacks"]) > 0.6
    assert results.summary["target"]["metric"] in results.to_html()
    for attack in refused:
        with pytest.raises(InputError, match=f"the task is {DATA[data].task.name}. Choose another"):
            run(tmp_path, DATA[data], target=FOREST, attacks=[attack])


def test_a_search_tunes_a_regression_target(tmp_path):
    stump = dataclasses.replace(FOREST, max_depth=1)
    plain, tuned = (
        run(
            tmp_path, DATA["values"], target=dataclasses.replace(stump, search_trials=trials)
        ).summary["target"]["test_score"]
        for trials in (0, 4)
    )
    assert tuned > plain + 0.1


def test_defenses_are_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="the task is regression"):
        run(tmp_path, DATA["values"], target=FOREST, defense=TopK())


@pytest.fixture
def file(tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(Price=VALUES[:, 0], rating=np.arange(500) % 5)
    tags = pd.DataFrame(np.where(DATA["labels"].labels, "Yes", "no")).add_prefix("tag ")
    table.join(tags).to_csv(file := tmp_path / "table.csv", sep=";", decimal=",", index=False)
    return file


@pytest.mark.parametrize(
    ("settings", "task", "labels"),
    [
        ({"label": "price"}, "regression", VALUES[:, :1]),
        ({"label": "rating"}, "classification", np.arange(500) % 5),
        ({"label": "rating", "task": "regression"}, "regression", np.arange(500)[:, None] % 5),
        ({"label": ["price", "x0"]}, "regression", np.c_[VALUES[:, 0], X[:, 0]]),
        ({"label": "tag*"}, "multilabel", DATA["labels"].labels),
    ],
)
def test_a_tables_task(file, settings, task, labels):
    records = Table(path=file, **settings).load(file.parent)
    assert records.task.name == task
    np.testing.assert_allclose(records.labels, labels)
    assert records.features.shape[1] + labels.size // 500 == 9


@pytest.mark.slow
def test_from_the_command(file, tmp_path):
    settings = (
        f"dataset.path={file}",
        "dataset.label=[price,x0]",
        "target=random_forest",
        "target.n_trees=10",
    )
    process = command("dataset=table", *settings, "attack=lira", "hydra.run.dir=out", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    summary = Results.load(tmp_path / "out").summary
    assert f"Target: R2 {summary['target']['train_score']:.3f} on 150 members" in process.stdout
    assert (summary["task"], summary["verdict"]["outcome"]) == ("regression", "leaks")
