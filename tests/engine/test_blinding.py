"""Nothing that an attack is handed holds the roles."""

import dataclasses
import gc
import pickle
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
from helpers import KernelModel, Spy, blobs, halves, run
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

import mia
from mia.attacks.needs import Needs
from mia.attacks.surrogate import Surrogate
from mia.audits.subject import Subject
from mia.data.blinding import Blinded
from mia.data.sources.image_folder import ImageFolder
from mia.data.split import OfficialSplit, Split
from mia.defenses.label_only import LabelOnly
from mia.errors import InputError
from mia.stats.roles import Roles
from mia.tasks.confidence import hinge

RECORDS = blobs(200)
X, Y = RECORDS.features, RECORDS.labels
MODEL = KNeighborsClassifier(9, weights=lambda distances: 1 / (1 + distances)).fit(X[:100], Y[:100])


def reachable(*roots):
    """Through attributes, items and closures, but not through the code's own globals."""
    found, waiting = {}, list(roots)
    while waiting:
        if id(thing := waiting.pop()) not in found and not isinstance(thing, type | ModuleType):
            found[id(thing)] = thing
            is_function = isinstance(thing, FunctionType)
            waiting += list(thing.__closure__ or ()) if is_function else gc.get_referents(thing)
    return list(found.values())


class Searching:
    def __init__(self, forbidden):
        self.forbidden = forbidden

    def score(self, attacker):
        things = reachable(attacker, attacker.shadows(2))
        assert any(thing is attacker.candidates.labels for thing in things)
        assert not [thing for thing in things if isinstance(thing, self.forbidden)]
        return attacker.signal(attacker.candidates)


def test_an_attack_reaches_neither_the_roles_nor_the_model_behind_the_answers(tmp_path):
    attack = Searching((Subject, Split, Blinded, Roles, KNeighborsClassifier, KernelModel))
    assert mia.audit(MODEL, **halves(X, Y), attacks=[attack]).summary["models_trained"] == 2
    assert run(tmp_path, attacks=[attack], defense=LabelOnly()).summary["models_trained"] == 3


def test_images_come_without_their_paths(tmp_path):
    for number in range(80):
        file = tmp_path / ("train" if number < 50 else "test") / str(number % 2) / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (number,) * 3).save(file)
    records = ImageFolder(path=tmp_path).load(tmp_path)
    blinded = Blinded.of(OfficialSplit().apply(records, 0), 0)
    images = blinded.candidates.features
    arrays = [thing for thing in reachable(images) if isinstance(thing, np.ndarray)]
    assert [array.dtype.kind for array in arrays] == ["i"]
    with pytest.raises(InputError, match="who is a member"):
        _ = images.files
    numbers = [int(name.split(b"/")[-1].removesuffix(b".png")) for name in blinded.files]
    for each in (images, pickle.loads(pickle.dumps(images))):  # as a decoding process gets them
        assert each.pixels()[:, 0, 0, 0].tolist() == numbers


class Nudging:
    def __init__(self, change):
        self.change = change

    def score(self, attacker):
        records = attacker.candidates
        return attacker.signal(dataclasses.replace(records, features=self.change(records.features)))


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_altered_records_are_put_to_the_model(form):
    step = np.eye(6)[0]
    attack = Nudging(lambda features: features + step.astype("f4"))
    scores = mia.audit(MODEL, **halves(form(X), Y), attacks=[attack]).scores["score"]
    expected = mia.audit(MODEL, **halves(X + step, Y), attacks="marginal").scores["score"]
    unaltered = mia.audit(MODEL, **halves(X, Y), attacks="marginal").scores["score"]
    assert np.corrcoef(scores, expected)[0, 1] > 0.999 > 0.9 > np.corrcoef(scores, unaltered)[0, 1]


def test_stored_answers_are_never_given_for_altered_records():
    class OnShadows:
        def score(self, attacker):
            records = attacker.candidates
            altered = dataclasses.replace(records, features=records.features + 1)
            return attacker.shadows(2).signals(altered, hinge)[0]

    table = pd.DataFrame(X).assign(note=[f"the note on row {row}" for row in range(len(X))])
    reworded = Nudging(lambda table: table + 1)  # also the columns that stand for the words
    for model, features, attack in [
        (MODEL, X, OnShadows()),
        (lambda batch: MODEL.predict_proba(batch.iloc[:, :6].to_numpy()), table, reworded),
    ]:
        with pytest.raises(InputError, match="altered records"):
            mia.audit(model, **halves(features, Y), attacks=[attack])


def test_persons_numbers_do_not_follow_the_roles():
    person = RECORDS.ids // 2
    mia.audit(MODEL, **halves(X, Y), attacks=[spy := Spy()], person=(person[:100], person[100:]))
    records = spy.seen[0].candidates
    is_member = np.isin(records.features[:, 0], X[:100, 0].astype("f4"))
    assert abs(np.corrcoef(records.person, is_member)[0, 1]) < 0.3


@pytest.mark.slow
def test_only_queries_on_new_inputs_are_counted(tmp_path):
    attacks = [Nudging(np.copy), Nudging(lambda features: features + 1), Surrogate()]
    summary = run(tmp_path, attacks=attacks).summary
    n_candidates = sum(summary["records"].values()) - summary["records"]["public"]
    assert [row["new_queries"] for row in summary["attacks"]] == [0, n_candidates, 0]


def test_what_an_attack_needs_is_checked_before_it_runs():
    class Asking(Nudging):
        needs = Needs(live_queries=True)

    attack = Asking(lambda features: pytest.fail("it ran"))
    with pytest.raises(InputError, match="'Asking' asks about altered records"):
        mia.audit(None, **halves(MODEL.predict_proba(X), Y), attacks=[attack])
