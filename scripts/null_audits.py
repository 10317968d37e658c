"""Audit forests that never saw their "members", and count how often leakage is claimed."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import mia
from mia.data.table import Table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="of numbers, with the label last")
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--size", type=int, default=400, help="members, and non-members")
    arguments = parser.parse_args()
    records, counts = Table(path=arguments.table).load(Path()), Counter()
    for seed in range(arguments.audits):
        order = np.random.default_rng(seed).permutation(len(records))[: 3 * arguments.size]
        unrelated, members, others = (
            (part.features, part.labels) for part in map(records.take, np.split(order, 3))
        )
        model = RandomForestClassifier(30, random_state=seed).fit(*unrelated)
        summary = mia.audit(model, members, others, n_shadows=4, fpr=0.05, seed=seed).summary
        low, high = summary["headline"]["tpr_interval"]
        counts[f"verdict {summary['verdict']['outcome']}"] += 1
        counts["epsilon above 0"] += summary["epsilon"]["lower_bound"] > 0
        counts["headline interval covers the level"] += low <= 0.05 <= high
    for name, count in sorted(counts.items()):
        print(f"{name}: {count} of {arguments.audits}")


if __name__ == "__main__":
    main()
