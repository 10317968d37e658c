"""Does an audit find a kind of record that was planted to leak, and claim none otherwise?

The records are Adult's, and the planted kind is its oldest sixth. The answers are simulated: a
normal logit for the label, to which a leak adds a constant for members.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import mia
from scripts.benchmarks.gate import models
from scripts.measure import markdown

SIZE = 2000
LEAKS = {
    "None": lambda kind: 0,
    "The same for all": lambda kind: 1,
    "Three times as large for one kind": lambda kind: 0.7 * (1 + 2 * kind),
}


def kinds_found(features, labels, leak, seed: int) -> list[str]:
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(labels))[: 2 * SIZE]
    table, is_member = pd.DataFrame(features[rows]).add_prefix("x"), np.arange(2 * SIZE) < SIZE
    # Surer of some records than of others, whether they are members or not.
    logits = rng.normal(size=2 * SIZE) + table["x2"].gt(0) + is_member * leak(table["x0"] > 1)
    answers = special.expit(logits * (2 * labels[rows] - 1))
    sides = ((table[side], labels[rows][side]) for side in (is_member, ~is_member))
    results = mia.audit(lambda batch: answers[batch.index], *sides, attacks="marginal", seed=seed)
    return [each["description"] for each in results.summary["subgroups"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmarks' folder")
    parser.add_argument("--audits", type=int, default=100)
    arguments, rows = parser.parse_args(), []
    table = models.table(arguments.data, "Adult", 30_000, 0)
    for name, leak in LEAKS.items():
        found = [kinds_found(*table, leak, seed) for seed in range(arguments.audits)]
        planted = sum(any("x0 is over" in text for text in each) for each in found)
        rows.append([name, str(sum(map(bool, found))), str(planted)])
    print(markdown(["Leak", "Audits that claim a kind", "That name the planted one"], rows))


if __name__ == "__main__":
    main()
