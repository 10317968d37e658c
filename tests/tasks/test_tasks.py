"""Each task's figures, against scikit-learn, SciPy and torch."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, special, stats
from sklearn import metrics
from torch.nn import functional

from mia.data.records import Records
from mia.errors import InputError
from mia.tasks.choosing import task_of
from mia.tasks.classification import Classification
from mia.tasks.confidence import log_odds
from mia.tasks.multilabel import MultiLabel
from mia.tasks.regression import Regression

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(300, 3)) * [1, 50, 1e-3] + [0, 1e6, 1]
PREDICTED = VALUES + RNG.normal(size=(300, 3)) * VALUES.std(axis=0) / 2
LOGITS = RNG.normal(size=(300, 3)) * 3
TAGS = (LOGITS + RNG.logistic(size=(300, 3)) > 0).astype(np.int8)
REGRESSION = Regression().labelled(VALUES).task


def utility(task, outputs, labels):
    return task.utility(task.graded(outputs, labels), labels)


def test_utilities_are_scikit_learns():
    assert utility(REGRESSION, PREDICTED, VALUES) == pytest.approx(
        metrics.r2_score(VALUES, PREDICTED)
    )
    expected = metrics.f1_score(TAGS, LOGITS > 0, average="micro")
    assert utility(MultiLabel(), LOGITS, TAGS) == pytest.approx(expected)


def test_the_fit_is_scikit_learns_auc():
    above = np.median(VALUES, axis=0) < VALUES
    assert REGRESSION.fit(PREDICTED, VALUES).auc == pytest.approx(
        metrics.roc_auc_score(above, PREDICTED)
    )
    pairs = TAGS.sum(axis=0) * (1 - TAGS).sum(axis=0)
    expected = np.average(metrics.roc_auc_score(TAGS, LOGITS, average=None), weights=pairs)
    assert MultiLabel().fit(LOGITS, TAGS).auc == pytest.approx(expected)


@given(
    arrays(float, (4, 3), elements=st.floats(-8, 8)),
    arrays(np.int8, (4, 3), elements=st.integers(0, 1)),
)
def test_the_multilabel_signal_is_the_log_odds_that_all_labels_are_right(logits, labels):
    right = stats.bernoulli(special.expit(logits)).pmf(labels).prod(axis=1)
    np.testing.assert_allclose(MultiLabel().signal(logits, labels), special.logit(right), atol=1e-6)


@given(st.floats(-2000, 2000))
def test_with_one_label_it_is_the_classifiers_even_where_probabilities_round(logit):
    ours = MultiLabel().signal(np.array([[logit]]), np.ones((1, 1), np.int8))
    assert ours == pytest.approx(log_odds(np.array([[0, logit]]), np.array([1])), abs=1e-9)


@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_a_regressions_signal_does_not_depend_on_the_units(factor, shift):
    labels, outputs = (factor * (each + shift) for each in (VALUES, PREDICTED))
    signal = Regression().labelled(labels).task.signal(outputs, labels)
    np.testing.assert_allclose(signal, REGRESSION.signal(PREDICTED, VALUES), atol=1e-5)


def test_it_ranks_records_as_the_loss_does():
    losses = (((VALUES - PREDICTED) / VALUES.std(axis=0)) ** 2).sum(axis=1)
    assert stats.spearmanr(
        REGRESSION.signal(PREDICTED, VALUES), -losses
    ).statistic == pytest.approx(1)


@pytest.mark.parametrize(
    ("task", "labels", "loss"),
    [
        (Classification(), LOGITS.argmin(axis=1), functional.cross_entropy),
        (MultiLabel(), TAGS.astype(float), functional.binary_cross_entropy_with_logits),
        (
            Regression(),
            LOGITS[::-1].copy(),
            lambda *pair, **how: functional.mse_loss(*pair, **how) / 2,
        ),
    ],
)
def test_the_pull_is_minus_torchs_gradient(task, labels, loss):
    outputs = torch.tensor(LOGITS, requires_grad=True)
    loss(outputs, torch.tensor(labels), reduction="sum").backward()
    np.testing.assert_allclose(task.pull(LOGITS, labels), -outputs.grad, atol=1e-9)


WHOLE = np.arange(300) % 7 + 3


@pytest.mark.parametrize(
    ("labels", "outputs", "task"),
    [
        (VALUES[:, 0], PREDICTED[:, 0], "regression"),
        (pd.DataFrame(VALUES), PREDICTED, "regression"),
        (WHOLE, WHOLE + LOGITS[:, 0], "regression"),  # ratings
        (WHOLE, WHOLE[::-1], "classification"),  # a function that gives the class
        (WHOLE.astype(str), WHOLE[::-1], "classification"),
        (TAGS[:, 0], LOGITS[:, 0], "classification"),
        (np.eye(3)[WHOLE % 3], LOGITS, "classification"),
        (TAGS == 1, LOGITS, "multilabel"),
        (sparse.csr_matrix(TAGS), LOGITS, "multilabel"),
        (None, LOGITS, "classification"),
    ],
)
def test_the_task_is_told_from_labels_and_outputs(labels, outputs, task):
    assert task_of(None, labels, outputs, "auto").name == task


def test_soft_labels_are_not_taken_for_a_regression():
    with pytest.raises(InputError, match="soft labels"):
        task_of(None, special.softmax(LOGITS, axis=1), LOGITS, "auto")


@pytest.mark.parametrize(
    ("change", "is_off"),
    [
        (lambda y: y, False),
        (lambda y: y * 1.2, False),  # a model of the 90% quantile
        (np.log, True),
        (stats.zscore, True),
        (lambda y: 1000 * y, True),
    ],
)
def test_predictions_in_other_units_are_noticed(change, is_off):
    labels = np.exp(4 + VALUES[:, :1] / 3)
    outputs = change(labels * np.exp(LOGITS[:, :1] / 20))
    assert Regression().is_off_scale(outputs, labels) == is_off


def test_fingerprints_tell_fractions_and_tasks_apart():
    features, labels = np.eye(4), np.array([[0, 1], [1, 1], [0, 0], [1, 0]])
    sets = [
        (labels, "multilabel"),
        (labels, "regression"),
        (labels[::-1] / 2, "regression"),
        (labels / 2, "regression"),
    ]
    assert len({Records.from_labels(features, *each).fingerprint for each in sets}) == 4
