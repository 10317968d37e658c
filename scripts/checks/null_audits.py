"""Audit forests that never saw their "members", and count the false verdicts.

Each row of the table becomes a person, whose rows scatter about it. Refits ignore the records
that they are given, as the audited forest did, and train on other people.
"""

import argparse
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier

import mia
from mia.data.sources.table import Table
from scripts.measure import markdown

SCATTER = 0.15  # of a column's standard deviation


def audit(table, size: int, rows: int, has_labels: bool, has_features: bool, seed: int) -> dict:
    rng = np.random.default_rng(seed)
    order, centres = rng.permutation(len(table)), table.features.to_numpy()

    def rows_of(people):
        person = people.repeat(rows)
        noise = rng.normal(size=(len(person), centres.shape[1])) * (rows > 1)
        return centres[person] + SCATTER * centres.std(axis=0) * noise, table.labels[person], person

    def train(*ignored):
        features, labels, _ = rows_of(rng.choice(order[2 * size :], size, replace=False))
        return RandomForestClassifier(20, random_state=seed).fit(features, labels).predict_proba

    model, sides = train(), [rows_of(people) for people in (order[:size], order[size : 2 * size])]
    options = {"person": tuple(side[2] for side in sides), "seed": seed}
    inputs = [side[0] if has_features else model(side[0]) for side in sides]
    if has_labels:
        inputs = [(given, side[1]) for given, side in zip(inputs, sides, strict=True)]
        options |= {"train": train, "n_shadows": 4} if has_features else {}
    return mia.audit(model if has_features else np.asarray, *inputs, **options).summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of numbers, with the label last")
    parser.add_argument("--audits", type=int, default=100, help="for each row of the result")
    parser.add_argument("--size", type=int, default=250, help="people on each side")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    table = Table(path=arguments.table).load(Path())
    print(markdown(["Rows a person", "Labels", "Features", "`leaks`", "`untrusted`"], []), end="")
    for cell, case in enumerate(product((1, 5, 20), (True, False), (True, False))):
        first = arguments.first_seed + cell * arguments.audits
        summaries = Parallel(arguments.jobs)(
            delayed(audit)(table, arguments.size, *case, seed)
            for seed in range(first, first + arguments.audits)
        )
        counts = Counter(summary["verdict"]["outcome"] for summary in summaries)
        given = " | ".join("yes" if each else "no" for each in case[1:])
        print(f"| {case[0]} | {given} | {counts['leaks']} | {counts['untrusted']} |", flush=True)


if __name__ == "__main__":
    main()
