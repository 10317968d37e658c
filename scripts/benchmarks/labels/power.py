"""How much of what probabilities give away `boundary` finds from labels alone."""

import argparse
import re
from pathlib import Path

import numpy as np

from mia.attacks.boundary import Boundary
from mia.attacks.surrogate import Surrogate
from mia.data.sources.cifar import Cifar100
from mia.data.split import RandomSplit
from mia.defenses.label_only import LabelOnly
from mia.experiment import Experiment
from scripts.benchmarks.attack_suite import ONE_CORE, setting
from scripts.benchmarks.networks.cases import FASTNET, PLAIN
from scripts.measure import markdown, tprs_in

TABLES = [
    "Location, MLP",
    "wine, trees",
    "kdd_ipums, trees",
    "kdd_ipums, ReLU MLP",
    "ACS Income, trees",
    "Adult, forest",
]
IMAGES = {"CIFAR-100, plain CNN": PLAIN, "CIFAR-100, fastnet": FASTNET}
HEADER = ["Case", "Probabilities", "One label", "`boundary`", "Ratio", "Queries", "Seconds"]


def figures(case: str, data: Path, out: Path, seed: int, budget: int | None) -> list[float]:
    common = setting("Location, MLP" if case in IMAGES else case, data, out)
    common |= {"split": RandomSplit(subset=5000, nonmember=0.2, calibration=0.2), "seed": seed}
    if case in IMAGES:
        common |= {"dataset": Cifar100(), "target": IMAGES[case]}
    plain = Surrogate(backbone=None, **ONE_CORE)
    attacks = [plain, Boundary(backbone=None, budget=budget, **ONE_CORE)]
    full = tprs_in(Experiment(**common, attacks=[plain]).run())
    results = Experiment(**common, attacks=attacks, defense=LabelOnly()).run()
    tprs, own = tprs_in(results), results.summary["attacks"][1]
    queries = own["new_queries"] / sum(results.summary["records"].values())
    return [full["surrogate"], tprs["surrogate"], tprs["boundary"], queries, own["seconds"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", default="", help="a pattern for their names")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--budget", type=int)
    parser.add_argument("--out", type=Path, default=Path("outputs/labels"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(markdown(HEADER, []), end="")
    for case in (each for each in [*TABLES, *IMAGES] if re.search(arguments.cases, each)):
        runs = [
            figures(case, arguments.data, arguments.out, seed, arguments.budget)
            for seed in arguments.seeds
        ]
        *tprs, queries, seconds = np.mean(runs, axis=0)
        cells = [*(f"{tpr:.1%}" for tpr in tprs), f"{tprs[2] / tprs[0]:.2f}", f"{queries:.0f}"]
        print(f"| {case} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
