"""Audit regression and multi-label forests that never saw their "members", and count false alarms.

Refits ignore the records that they are given, as the audited forest did, and train on others.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import mia
from mia.data.sources.table import Table
from scripts.benchmarks.tasks import TABLES
from scripts.measure import markdown


def verdict(table, size: int, as_score: bool, seed: int) -> str:
    rng, features = np.random.default_rng(seed), table.modality.embedded(table.features)
    order, labels = rng.permutation(len(table)), table.labels.squeeze()
    kind = RandomForestClassifier if table.task.has_probabilities else RandomForestRegressor

    def train(*ignored):
        rows = rng.choice(order[2 * size :], size, replace=False)
        return kind(10, max_features="sqrt", random_state=seed).fit(features[rows], labels[rows])

    model, sides = (
        train(),
        [(features[rows], labels[rows]) for rows in np.split(order[: 2 * size], 2)],
    )
    if as_score:
        errors = (np.abs(model.predict(inputs) - true) for inputs, true in sides)
        results = mia.audit_scores(*errors, lower_is_member=True, seed=seed)
    else:
        results = mia.audit(model, *sides, train=train, n_shadows=4, seed=seed)
    return results.summary["verdict"]["outcome"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds regression/")
    parser.add_argument("--audits", type=int, default=100, help="for each row of the result")
    parser.add_argument("--size", type=int, default=250, help="records on each side")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    print(markdown(["Audit", "`leaks`", "`untrusted`"], []), end="")
    cases = [*((name, False) for name in TABLES), ("diamonds", True)]
    for cell, (name, as_score) in enumerate(cases):
        file, label = TABLES[name]
        table = Table(path=arguments.data / "regression" / f"{file}.csv.gz", label=label).load(
            Path()
        )
        seeds = range(cell * arguments.audits, (cell + 1) * arguments.audits)
        counts = Counter(
            Parallel(arguments.jobs)(
                delayed(verdict)(table, arguments.size, as_score, seed) for seed in seeds
            )
        )
        print(
            f"| {name}{', own scores' * as_score} | {counts['leaks']} | {counts['untrusted']} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
