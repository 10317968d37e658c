"""Run one tool's attacks on one fitted target. It starts in that tool's own environment.

Each gives a score per record, members first. Imports happen in a warm-up that is not timed.
"""

import argparse
import logging
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import clone


class Case(NamedTuple):
    model: object
    members: tuple[np.ndarray, np.ndarray]
    nonmembers: tuple[np.ndarray, np.ndarray]
    seed: int

    @property
    def records(self) -> list[np.ndarray]:
        return [np.concatenate(parts) for parts in zip(self.members, self.nonmembers, strict=True)]


class Entry(NamedTuple):
    name: str
    scores: np.ndarray
    seconds: float
    fitting: float  # of those, in the shadows' `fit` in this process


@contextmanager
def timing_calls(owner: object, name: str) -> Iterator[list[float]]:
    original, times = getattr(owner, name), []

    def timed(*arguments, **options):
        start = time.perf_counter()
        try:
            return original(*arguments, **options)
        finally:
            times.append(time.perf_counter() - start)

    setattr(owner, name, timed)
    try:
        yield times
    finally:
        setattr(owner, name, original)


def timed(name: str, case: Case, attack: Callable[[], np.ndarray]) -> Entry:
    def fit(model, *arguments, **options):
        start = time.perf_counter()
        fitted = original(model, *arguments, **options)
        if model.get_params().get("max_bins") != 64:  # not the trees of mia's check for shift
            fits.append(time.perf_counter() - start)
        return fitted

    fits, original = [], type(case.model).fit
    type(case.model).fit, start = fit, time.perf_counter()
    try:
        return Entry(name, np.ravel(attack()), time.perf_counter() - start, sum(fits))
    finally:
        type(case.model).fit = original


def run_mia(case: Case, names: list[str]) -> Iterator[Entry]:
    import mia

    def attack(name: str, count: str) -> np.ndarray:
        options = {"attacks": [name], "n_shadows": int(count or 0), "fpr": 0.01, "seed": case.seed}
        return mia.audit(case.model, case.members, case.nonmembers, **options).scores["score"]

    for name in names:
        yield timed(name, case, lambda name=name: attack(*name.partition(" ")[::2]))


def run_sacroml(case: Case, names: list[str]) -> Iterator[Entry]:
    """Its LiRA resumes from the shadows that it finds, and is charged what they once took."""
    from sacroml.attacks import utils
    from sacroml.attacks.likelihood_attack import LIRAAttack
    from sacroml.attacks.qmia_attack import QMIAAttack
    from sacroml.attacks.target import Target

    logging.disable(logging.WARNING)

    class Lira(LIRAAttack):
        def _save_attack_metrics(self, scores, *arguments):
            self.scores = np.array(scores)[:, 1]  # `report_individual` would slow it down
            super()._save_attack_metrics(scores, *arguments)

    def attacked(attack):
        parts = dict(
            zip(
                ("X_train", "y_train", "X_test", "y_test"),
                case.members + case.nonmembers,
                strict=True,
            )
        )
        attack.attack(Target(model=case.model, **parts))
        return attack

    def quantile() -> np.ndarray:
        metrics = attacked(QMIAAttack(folder, False, report_individual=True)).attack_metrics
        return metrics[0]["individual"]["margin"] if metrics else np.zeros(len(case.records[1]))

    def lira(count: str, mode: str, variance: str) -> np.ndarray:
        mode = {"online": "online-carlini"}.get(mode, mode)
        return attacked(
            Lira(folder, False, int(count), mode=mode, fix_variance=variance == "fixed")
        ).scores

    saved, fitted = 0.0, 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name in names:  # with more and more shadows
            if name == "quantile":
                yield timed(name, case, quantile)
                continue
            with timing_calls(utils, "train_shadow_models") as training:
                entry = timed(name, case, lambda name=name: lira(*name.split()[1:]))
            yield entry._replace(seconds=entry.seconds + saved, fitting=entry.fitting + fitted)
            saved, fitted = saved + sum(training), fitted + entry.fitting


def run_art(case: Case, names: list[str]) -> Iterator[Entry]:
    import torch
    from art.attacks.inference.membership_inference import (
        MembershipInferenceBlackBox,
        ShadowModels,
    )
    from art.estimators.classification import BlackBoxClassifier
    from art.estimators.classification.scikitlearn import ScikitlearnClassifier

    features, labels = case.records
    n, n_classes = len(case.members[1]), len(case.model.classes_)
    target = BlackBoxClassifier(case.model.predict_proba, features.shape[1:], n_classes)

    class Template(ScikitlearnClassifier):
        def clone_for_refitting(self):
            return Template(clone(self.model).set_params(random_state=None))

    def told_half(kind: str) -> np.ndarray:
        """It learns from half of the true members, which no other entry is given."""
        scores, rows = np.empty(len(labels)), np.arange(len(labels))
        for half in (rows % 2 == 0, rows % 2 == 1):
            attack = MembershipInferenceBlackBox(target, attack_model_type=kind)
            sides = half & (rows < n), half & (rows >= n)
            attack.fit(*(part[side] for side in sides for part in (features, labels)))
            scores[~half] = attack.infer(features[~half], labels[~half], probabilities=True).ravel()
        return scores

    def with_shadows(kind: str, count: str) -> np.ndarray:
        shadows = ShadowModels(Template(case.model), int(count), random_state=case.seed)
        inside, outside = shadows.generate_shadow_dataset(features, np.eye(n_classes)[labels])
        attack = MembershipInferenceBlackBox(target, attack_model_type=kind)
        attack.fit(*inside[:2], *outside[:2], inside[2], outside[2])
        return attack.infer(features, labels, probabilities=True)

    for name in names:
        torch.manual_seed(case.seed)
        np.random.seed(case.seed)  # noqa: NPY002  (it uses the global one)
        attack = with_shadows if " " in name else told_half
        yield timed(name, case, lambda attack=attack, name=name: attack(*name.split()))


def run_privacy_guard(case: Case, names: list[str]) -> Iterator[Entry]:
    """Its online RMIA takes tables of scores, so a plain loop fits its shadows, in pairs."""
    import pandas as pd
    from privacy_guard.analysis.mia.aggregate_analysis_input import AggregationType
    from privacy_guard.attacks.rmia_attack import RmiaAttack

    (features, labels), n = case.records, len(case.members[1])
    rows = np.arange(len(labels))

    def confidence(model) -> np.ndarray:
        places = np.searchsorted(model.classes_, labels).clip(max=len(model.classes_) - 1)
        known = model.classes_[places] == labels
        return (model.predict_proba(features)[rows, places] * known).clip(min=1e-30)

    def rmia(count: int) -> np.ndarray:
        rng, columns = np.random.default_rng(case.seed), {"user_id": rows}
        halves = [rng.permutation(len(rows)) % 2 == 0 for _ in range(count // 2)]
        for index, seen in enumerate([*halves, *(~half for half in halves)]):
            shadow = clone(case.model).set_params(random_state=index)
            columns[f"score_ref_{index}"] = confidence(shadow.fit(features[seen], labels[seen]))
            columns[f"member_ref_{index}"] = seen
        table = pd.DataFrame(columns | {"score_orig": confidence(case.model)})
        attack = RmiaAttack(table[:n], table[n:], table, AggregationType.MAX, count, online=True)
        attack.run_attack()
        return np.r_[attack.df_train_merge["score"], attack.df_test_merge["score"]]

    for name in names:
        yield timed(name, case, lambda name=name: rmia(int(name.split()[1])))


TOOLS = {
    "mia": (run_mia, ["learned 2"]),
    "SACRO-ML": (run_sacroml, ["lira 2 online fixed"]),
    "ART": (run_art, ["nn"]),
    "PrivacyGuard": (run_privacy_guard, ["rmia 2"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("case", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    case, (run, warm_up) = Case(*pickle.loads(arguments.case.read_bytes())), TOOLS[arguments.tool]
    few = [tuple(part[:200] for part in side) for side in (case.members, case.nonmembers)]
    list(run(Case(case.model, *few, case.seed), warm_up))
    arguments.out.write_bytes(pickle.dumps(list(map(tuple, run(case, arguments.names)))))


if __name__ == "__main__":
    main()
