"""Fits that are shared out between processes or threads."""

import os
import threading
import time
from concurrent.futures import wait
from functools import partial

import numpy as np
import pytest
from helpers import blobs
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mia
from mia.adapters.scikit_learn.refitting import Cloning
from mia.attacks.surrogate.neighbours import Neighbours
from mia.runtime import processes
from mia.runtime.processes import side_by_side


@pytest.fixture
def lent(monkeypatch):
    """After its first fit, this process waits until a helper has done one."""
    futures, finished = [], processes._finished

    def after_the_helper(submitted, jobs, retry=False):
        if retry:
            wait(submitted[:1], timeout=60)
            futures[:] = submitted[:1]
        return finished(submitted, jobs, retry)

    monkeypatch.setattr(processes, "usable_cores", lambda: 2)
    monkeypatch.setattr(processes, "_SECONDS_TO_START", 0)
    monkeypatch.setattr(processes, "_finished", after_the_helper)
    return futures


@pytest.mark.slow
def test_an_audits_scores_do_not_depend_on_who_fitted_its_shadows(request):
    records = blobs(300)
    sides = [(records.features[rows], records.labels[rows]) for rows in np.split(records.ids, 2)]
    model = RandomForestClassifier(3, random_state=0).fit(*sides[0])
    audit = partial(mia.audit, model, *sides, attacks=["lira"], n_shadows=4, fpr=0.1)
    alone = audit()
    futures = request.getfixturevalue("lent")
    helped = audit()
    assert futures
    assert not any(future.exception() for future in futures)
    assert helped.scores.equals(alone.scores)
    assert helped.summary["models_trained"] == 4


def test_what_a_dying_helper_took_is_done_here(lent):
    def fit(task, here=os.getpid()):  # noqa: B008
        return task * 2 if os.getpid() == here else os._exit(1)

    assert processes.with_helpers(fit, range(4), None, lambda _: None) == [0, 2, 4, 6]
    assert [future.exception() is not None for future in lent] == [True]


def test_only_plain_estimators_go_to_helpers():
    class Own(StandardScaler):
        pass

    forest = RandomForestClassifier
    models = [
        make_pipeline(StandardScaler(), forest()),
        make_pipeline(Own(), forest()),
        forest(n_jobs=-1),
    ]
    assert [Cloning(model).can_share_cores for model in models] == [True, False, False]


@pytest.mark.parametrize("cores", [1, 2, 4])
def test_jobs_side_by_side_keep_their_order_and_their_cores(cores):
    def job(number):
        threads.add(threading.get_ident())
        time.sleep(0.02)
        return number

    threads = set()
    assert side_by_side([partial(job, number) for number in range(9)], cores) == list(range(9))
    assert len(threads) <= cores


def test_an_audits_folds_share_the_surrogates_evidence(monkeypatch):
    records, fits = blobs(200), []
    sides = [(records.features[rows], records.labels[rows]) for rows in np.split(records.ids, 2)]
    jobs = Neighbours._tree_jobs
    monkeypatch.setattr(Neighbours, "_tree_jobs", lambda *given: fits.append(1) or jobs(*given))
    model = RandomForestClassifier(3, random_state=0).fit(*sides[0])
    results = mia.audit(model, *sides, attacks=["surrogate", "learned"], n_shadows=2, fpr=0.1)
    assert (results.summary["folds"], len(fits)) == (2, 1)
