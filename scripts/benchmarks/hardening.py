"""Harden default models, beside a random search of equal time and beside DP-SGD.

Cases that are on disk are not repeated, so several copies can share the work by --cases.
"""

import argparse
import json
import re
import time
import warnings
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import optuna
import pandas as pd
import torch
import xgboost
from sklearn import ensemble, tree
from sklearn.neural_network import MLPClassifier

import mia
from mia.audits.audit import Audit
from mia.audits.given import subject_of
from mia.hardening.api import bench_for
from mia.hardening.hardening import Hardening
from mia.hardening.methods import with_dp_sgd
from mia.hardening.search import Search
from scripts.benchmarks.gate import models
from scripts.measure import markdown

LIMIT = 0.05
VALUES = {
    "California": ("regression/california_housing.csv.gz", "median_house_value"),
    "diamonds": ("regression/diamonds.csv.gz", "price"),
}
SPACE = {"steps": (10, 300), "width": (8, 256), "decay": (0.001, 3.0)}


def network(features, labels, steps=300, width=256, decay=0.0):
    features, labels = torch.as_tensor(features), torch.as_tensor(labels)
    layers = torch.nn.Linear(features.shape[1], width), torch.nn.ReLU(), torch.nn.Linear(width, 2)
    net = torch.nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(net.parameters(), 0.02, weight_decay=decay)
    for _ in range(steps):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(net(features), labels).backward()
        optimiser.step()
    return net


QUIET = {"verbose": 0, "allow_writing_files": False}
CASES = {
    "Income, forest": (10_000, ensemble.RandomForestClassifier),
    "Adult, extra trees": (6000, ensemble.ExtraTreesClassifier),
    "Adult, tree": (6000, tree.DecisionTreeClassifier),
    "Adult, XGBoost": (6000, xgboost.XGBClassifier),
    "Income, LightGBM": (6000, partial(lightgbm.LGBMClassifier, verbose=-1)),
    "Adult, CatBoost": (6000, partial(catboost.CatBoostClassifier, **QUIET)),
    "Income, histogram boosting": (6000, ensemble.HistGradientBoostingClassifier),
    "Adult, torch": (6000, None),
    "California, histogram boosting": (6000, ensemble.HistGradientBoostingRegressor),
    "diamonds, XGBoost": (6000, xgboost.XGBRegressor),
}


class RandomSearch(Search):
    """As an owner would go about it: random settings of the same ranges, and an audit of each."""

    def run(self) -> None:
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        while self._has_time or not self._done:
            self._try(study.ask(self.bench.recipes.space).params)
            if (trial := self.journal.trials[-1]).failure is None:
                self._audit(trial)


def table(data: Path, name: str, size: int):
    if name not in VALUES:
        return models.table(data, name, size, seed=0)
    file, label = VALUES[name]
    frame = pd.read_csv(data / file).sample(size, random_state=0)
    values = frame.pop(label).to_numpy(float)
    frame = frame.apply(lambda c: c if c.dtype.kind in "if" else pd.factorize(c, sort=True)[0])
    return frame.to_numpy(np.float32), values


def measured(data: Path, name: str, with_random: bool) -> dict:
    size, kind = CASES[name]
    features, labels = table(data, name.partition(",")[0], 3 * size)
    members, others, fresh = ((features[at::3], labels[at::3]) for at in range(3))
    torch.manual_seed(0)
    model = kind().fit(*members) if kind else network(*members)
    own = {} if kind else {"train": network, "space": SPACE}

    start = time.perf_counter()
    before = mia.audit(model, members, others, train=own.get("train")).summary["headline"]["tpr"]
    audit_seconds, start = time.perf_counter() - start, time.perf_counter()
    hardened = mia.harden(model, members, others, max_tpr=LIMIT, **own)
    seconds, summary = time.perf_counter() - start, hardened.results.summary

    # Its search may take as long as all of the other, but for one final audit.
    subject = subject_of(model, {"m": members, "o": others}, None, "auto", train=own.get("train"))
    bench = bench_for(subject, Audit(fpr=(0.01,), max_tpr=LIMIT), None, **own)
    final = sum(row["seconds"] for row in summary["attacks"] if row["name"] != "combined")
    equal = Hardening(time_budget=2 * max(seconds - final, 1))
    random = with_random and equal.run(bench, None, RandomSearch)

    recipe = partial(bench.recipes.fit, hardened.settings)
    is_plain = kind and bench.recipes.method(hardened.settings) == "plain"
    seeds = iter(range(1, 100))
    train = None if is_plain else lambda *data: recipe(data, next(seeds))
    again = mia.audit(hardened.nearest, members, fresh, n_shadows=32, train=train, max_tpr=LIMIT)
    private = None
    if summary["task"] == "classification":
        fitted = with_dp_sgd(MLPClassifier(), *members, epsilon=8)
        private = bench.final_utility(fitted)
    return {
        "before": before,
        "hardened": _outcome(summary),
        "random": random and _outcome(random.results.summary),
        "again": [again.summary["headline"]["tpr"], again.summary["gate"]["outcome"]],
        "private": private,
        "seconds": [audit_seconds, seconds],
    }


def _outcome(summary: dict) -> dict:
    own = summary["hardening"]
    return own | {"tpr": summary["headline"]["tpr"], "gate": summary["gate"]["outcome"]}


def report(results: dict[str, dict]) -> None:
    def change(utility: float | None, own: dict) -> str:
        return "" if utility is None else f"{utility / own['hardened']['utility_before'] - 1:+.1%}"

    rows = [
        [
            name,
            f"{own['before']:.1%}",
            f"{own['hardened']['tpr']:.1%}, {own['hardened']['gate']}",
            change(own["hardened"]["utility"], own),
            f"{own['again'][0]:.1%}, {own['again'][1]}",
            f"{change(own['random']['utility'], own)}, {own['random']['gate']}"
            if own["random"]
            else "",
            change(own["private"], own),
            f"{own['seconds'][1]:.0f} s, {own['seconds'][1] / own['seconds'][0]:.1f} audits",
        ]
        for name, own in results.items()
    ]
    header = ["Model", "Before", "Hardened", "Utility", "Fresh audit", "Random search", "DP-SGD"]
    print(markdown([*header, "Time"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmarks' folder")
    parser.add_argument("--cases", default="", help="a pattern for their names")
    parser.add_argument("--random", default="", help="the same, for the random search")
    parser.add_argument("--out", type=Path, default=Path("outputs/hardening"))
    arguments, results = parser.parse_args(), {}
    arguments.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in (name for name in CASES if re.search(arguments.cases, name)):
        if not (file := arguments.out / f"{name}.json").exists():
            with_random = bool(re.search(arguments.random, name))
            file.write_text(json.dumps(measured(arguments.data, name, with_random)))
        results[name] = json.loads(file.read_text())
    report(results)


if __name__ == "__main__":
    main()
