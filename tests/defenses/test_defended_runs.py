import dataclasses
import json
import tarfile
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import EVERY_ATTACK, ONE_THREAD, Kernel, blobs, run, run_py
from scipy import special

from mia.attacks.base import DecidedScores
from mia.attacks.classifier import Classifier
from mia.attacks.correctness import Correctness
from mia.attacks.entropy import Entropy
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.data.records import Records
from mia.defenses.label_only import LabelOnly
from mia.defenses.memguard import MemGuard
from mia.defenses.memguard.noise_search import NoiseSearch
from mia.defenses.nlm import NonLocalMeans
from mia.defenses.rounding import Round
from mia.defenses.top_k import TopK
from mia.errors import InputError
from mia.stats.roc import accuracy_at

QUICK = MemGuard(budget=2, hidden=[16], epochs=20, learning_rate=0.1, hardware=ONE_THREAD)
TREES = Classifier(n_shadows=2, hardware=ONE_THREAD)
NETWORK = Classifier(network="small", epochs=60, n_shadows=2, hardware=ONE_THREAD)
LEAKY = {"records": blobs(800, n_classes=5), "target": Kernel(sharpness=2)}


def first(results):
    return results.summary["attacks"][0]


def kinds(results):
    return {finding["kind"] for finding in results.summary["findings"]}


@pytest.mark.parametrize(
    ("field", "published"),
    [("tc_output", [68.70, 76.30, 61.55, 78.10]), ("defense_output", [68.70, 69.05, 52.10, 68.80])],
)
def test_the_metric_attacks_give_song_and_mittals_accuracies(field, published, real_data):
    folder = real_data / "location" / "song_mittal"
    with tarfile.open(real_data / "location" / "dataset_location.tgz") as tar:
        lines = tar.extractfile("bangkok").read().splitlines()
    labels = np.array([int(line.split(b",")[0].strip(b'"')) - 1 for line in lines])
    labels = labels[np.load(folder / "shuffle_index.npz")["x"]]

    def saved(name, rows):
        outputs = np.load(folder / f"location_{name}_predictions.npz")[field].astype(np.float64)
        records = Records(outputs, labels[rows], np.arange(len(rows)), tuple(range(30)))
        return records, SimpleNamespace(logits=lambda batch: np.log(batch.features))

    candidates, target = saved("target", np.r_[0:1000, 2000:3000])
    known, shadow = saved("shadow", np.r_[3000:3500, 4000:4500])
    shadows = SimpleNamespace(
        plan=SimpleNamespace(candidates=known),
        models=[shadow],
        trained_on=lambda records: [records.ids < 500],
    )
    attacker = SimpleNamespace(
        target=target, candidates=candidates, public=known, seed=0, shadows=lambda _: shadows
    )
    metrics = [Entropy(metric=name, n_shadows=1) for name in ("confidence", "plain", "modified")]
    scores = [attack.score(attacker).scores for attack in (Correctness(), *metrics)]
    ours = [100 * accuracy_at(0, *np.split(each, 2)) for each in scores]
    assert ours == pytest.approx(published, abs=1e-9)


@pytest.mark.parametrize("defense", [QUICK, TopK(k=2), Round(decimals=1), LabelOnly()], ids=repr)
@pytest.mark.slow
def test_every_attack_runs_against_every_defense(defense, tmp_path):
    attacks = [Correctness(), *EVERY_ATTACK, Entropy(), TREES, NETWORK]
    summary = run(tmp_path, defense=defense, attacks=attacks).summary
    for attack in summary["attacks"]:
        assert attack["auc"] > 0.4
        assert attack["at_fpr"][0]["calibrated"]["fpr"] < 0.2
    target, cost = summary["target"], summary["defense"]
    assert summary["attacks"][0]["accuracy"] == pytest.approx(
        (target["train_accuracy"] + 1 - target["test_accuracy"]) / 2
    )
    assert cost["l1_distortion"] > 0.01
    assert (cost["labels_changed"] == 0) == (not isinstance(defense, Round))


@dataclass
class Spy:
    def score(self, attacker):
        self.attacker, self.shadows = attacker, attacker.shadows(4)
        return attacker.signal(attacker.candidates)


def test_the_utility_cost_is_that_of_the_released_answers(tmp_path):
    run(tmp_path, attacks=[spy := Spy()])
    plain = special.softmax(spy.attacker.target.logits(spy.attacker.candidates), axis=1)
    summary = run(tmp_path, defense=LabelOnly()).summary
    assert summary["defense"]["l1_distortion"] == pytest.approx(2 * (1 - plain.max(axis=1)).mean())
    assert summary["defense"]["undefended"] == summary["target"]


@pytest.mark.parametrize("informed", [True, False])
def test_only_an_informed_attackers_shadows_are_defended(informed, tmp_path):
    results = run(tmp_path, defense=LabelOnly(), attacks=[spy := Spy()], informed=informed)
    answers = spy.shadows.models[3].probabilities(spy.attacker.candidates)
    assert np.isin(answers, [0, 1]).all() == informed
    assert ("uninformed_attacker" in kinds(results)) != informed


def test_each_defense_has_its_own_classifier_secret_and_non_members(tmp_path):
    @dataclass(frozen=True)
    class Echo:
        """Its logits name the record."""

        def fit(self, records, seed):
            return self

        def logits(self, records):
            return records.features[:, :3]

    learned, secrets = [], set()

    class Watched(MemGuard):
        def examples(self, members, nonmembers):
            learned.append((frozenset(members[:, 0]), frozenset(nonmembers[:, 0])))
            return super().examples(members, nonmembers)

        def answer(self, queries, logits, fitted, secret):
            secrets.add((secret, fitted.entry.digest))
            return special.softmax(logits, axis=1)

    run(tmp_path, target=Echo(), defense=Watched(hidden=[4], epochs=1), attacks=[spy := Spy()])
    candidates, public = (
        set(r.features[:, 0]) for r in (spy.attacker.candidates, spy.attacker.public)
    )
    (_, defenders), *of_shadows = dict.fromkeys(learned)
    assert not defenders & (candidates | public)
    assert len(of_shadows) == 4
    assert all(nonmembers <= public - members for members, nonmembers in of_shadows)
    for model in spy.shadows.models:
        model.logits(spy.attacker.candidates)
    assert [len(set(column)) for column in zip(*secrets, strict=True)] == [5, 5]


def test_phase_one_is_computed_once_for_all_budgets(tmp_path, monkeypatch):
    searched, predict = [], NoiseSearch.predict
    monkeypatch.setattr(
        NoiseSearch, "predict", lambda s, r: searched.append(len(r)) or predict(s, r)
    )
    spent = []
    for budget in (0, 0.05, 2):
        defense = dataclasses.replace(QUICK, budget=budget)
        summary = run(tmp_path, defense=defense, attacks=[Lira(n_shadows=2)], **LEAKY).summary
        spent.append(summary["defense"]["l1_distortion"])
    assert searched == [480] * 3  # the target and two shadows
    assert spent[0] < 1e-9 < spent[1] < 0.07 < spent[2]


def test_a_shadows_defense_does_not_depend_on_their_number(tmp_path):
    @dataclass
    class Second:
        n: int

        def score(self, attacker):
            return attacker.shadows(self.n).models[1].logits(attacker.candidates)[:, 0]

    few, many = (run(tmp_path / str(n), defense=QUICK, attacks=[Second(n)]) for n in (2, 5))
    np.testing.assert_array_equal(few.scores["score"], many.scores["score"])


@pytest.mark.slow
def test_memguard_fools_the_papers_attacker_but_not_an_informed_one(tmp_path):
    network = dataclasses.replace(NETWORK, epochs=300)
    undefended = first(run(tmp_path, attacks=[network], **LEAKY))
    fooled = first(run(tmp_path, attacks=[network], defense=QUICK, informed=False, **LEAKY))
    blind = dataclasses.replace(TREES, use_label=False)
    informed = first(run(tmp_path, attacks=[blind], defense=QUICK, **LEAKY))
    assert fooled["accuracy"] + 0.15 < min(undefended["accuracy"], informed["accuracy"])


def test_without_labels_no_candidates_label_enters_its_score(tmp_path):
    run(tmp_path, attacks=[spy := Spy()], **LEAKY)
    attacker, candidates = spy.attacker, spy.attacker.candidates
    relabelled = dataclasses.replace(candidates, labels=np.roll(candidates.labels, 1))
    other = dataclasses.replace(attacker, candidates=relabelled)
    for attack, same in [
        (TREES, False),
        (dataclasses.replace(TREES, use_label=False), True),
        (NETWORK, True),
    ]:
        assert np.array_equal(attack.score(attacker).scores, attack.score(other).scores) == same


@pytest.mark.parametrize(
    "change", [{"pgd_radius": 0.02}, {"non_local": True}, {"network": "resnet18", "epochs": 1}]
)
@pytest.mark.slow
def test_the_papers_failed_attempts_train_and_differ(change, tmp_path):
    plain = dataclasses.replace(NETWORK, epochs=30, shadows="public", n_shadows=1)
    results = run(tmp_path, attacks=[plain, dataclasses.replace(plain, **change)], **LEAKY)
    before, after = (group["score"].to_numpy() for _, group in results.scores.groupby("attack"))
    assert np.abs(before - after).max() > 1e-3
    losses = results.curves["classifier#2 model"]["train_loss"]
    assert len(losses) == 1 or losses[-1] < losses[0]
    with pytest.raises(InputError, match="need a network"):
        Classifier(non_local=True)


def test_the_denoiser_is_tuned_on_a_shadow_and_never_on_the_target(tmp_path):
    @dataclass(frozen=True)
    class Flip:
        flips: bool | None = None

        def variants(self):
            return [Flip(True), Flip(False)]

        def denoise(self, probabilities):
            return 1 - probabilities + 1e-9 if self.flips else probabilities

    @dataclass
    class Listing:
        def score(self, attacker):
            asked.append(attacker.target.logits(attacker.candidates))
            return DecidedScores(attacker.signal(attacker.candidates) - 3)

    asked = []
    results = run(tmp_path, attacks=[Listing()], defense=TopK(k=4), denoise=Flip(), **LEAKY)
    tuned = first(results)["denoise"]
    assert tuned.pop("seconds_per_record") > 0
    assert tuned == {"settings": {"type": "Flip", "flips": False}, "gain_on_shadow": 0}
    *rehearsals, real = asked
    assert (len(rehearsals), first(results)["n_shadows"]) == (3, 1)
    assert not any(np.allclose(logits, real) for logits in rehearsals)


def test_a_denoiser_that_only_harms_is_reported(tmp_path):
    blur = NonLocalMeans(t=4, f=1, h=None)
    assert "useless_denoiser" in kinds(run(tmp_path, attacks=[Marginal()], denoise=blur, **LEAKY))
    fixed = run(tmp_path, attacks=[Marginal()], denoise=dataclasses.replace(blur, h=1), **LEAKY)
    assert first(fixed)["n_shadows"] == 0


@pytest.mark.slow
def test_a_defended_and_denoised_run_from_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    process = run_py(
        *("defense=memguard", "defense.budget=0.5", "defense.epochs=5", "target.epochs=5"),
        "defense.hidden=[16]",
        *("denoise=nlm", "denoise.t=3", "denoise.f=1", "attack=entropy", "attack.n_shadows=2"),
        "hydra.run.dir=out",
    )
    assert process.exit_code == 0, process.output
    assert "Defense: memguard, mean L1 distortion" in process.stdout
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert results["records"]["defender"] == 360
    assert results["attacks"][0]["denoise"]["settings"]["h"] > 0
