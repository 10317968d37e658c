"""The quantile paper's vision table on CIFAR, with a small target, beside the paper's figures."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from measure import RUN_PY

from mia.report.results import Results

# Precision in % at 1% and 0.1% FPR (Bertran et al. 2023, the table of ResNet-50 targets).
PAPER = {
    "cifar10": {
        "marginal": (48.56, 60.94),
        "quantile": (62.95, 64.48),
        "lira 2": (78.55, 83.18),
        "lira 4": (80.52, 91.48),
        "lira 6": (83.19, 93.17),
        "lira 8": (83.00, 93.70),
    },
    "cifar100": {
        "marginal": (58.81, 65.75),
        "quantile": (79.57, 85.41),
        "lira 2": (95.21, 98.65),
        "lira 4": (95.87, 98.94),
        "lira 6": (96.20, 99.02),
        "lira 8": (96.07, 98.98),
    },
}
ROWS = ["marginal", "quantile", "gaussian", "lira 2", "lira 4", "lira 6", "lira 8"]
HEADER = """\
| Attack | Precision at 1% | Paper | Precision at 0.1% | Paper \
| TPR at 1%, calibrated | Its FPR | AUC | Cost |
|---|--:|--:|--:|--:|--:|--:|--:|--:|"""


def cells(attack: dict, paper: tuple[float, float] | None) -> list[str]:
    row = []
    for position, at in enumerate(attack["at_fpr"]):
        precision = at["roc"] and at["roc"]["precision"]
        row += ["-" if precision is None else f"{precision:.1%}"]
        row += [f"{paper[position]:.1f}%" if paper else ""]
    point = attack["at_fpr"][0]["calibrated"]
    low, high = (100 * end for end in point["tpr_interval"])
    row += [f"{point['tpr']:.1%} ({low:.1f} to {high:.1f})", f"{point['fpr']:.2%}"]
    return [*row, f"{attack['auc']:.3f}", f"{attack['seconds']:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=PAPER)
    parser.add_argument("overrides", nargs="*", help="for run.py, such as data_dir=DIR")
    parser.add_argument("--out", type=Path, default=Path("outputs/image_table"))
    arguments = parser.parse_args()
    dataset, out, start = arguments.dataset, arguments.out, time.perf_counter()
    common = [f"dataset={dataset}", "experiment=small", "split.subset=30000", *arguments.overrides]
    print(HEADER)
    for row in ROWS:
        name, _, count = row.partition(" ")
        folder = out / dataset / f"{name}{count}"
        attack = [f"attack={name}", *([f"attack.n_shadows={count}"] if count else [])]
        places = [f"hydra.run.dir={folder}", f"cache_dir={out / 'cache'}"]
        subprocess.run([*RUN_PY, *places, *common, *attack], stdout=sys.stderr, check=True)
        summary = Results.load(folder).summary
        label = f"`{name}`" + (f", {count} shadows" if count else "")
        columns = [label, *cells(summary["attacks"][0], PAPER[dataset].get(row))]
        print(f"| {' | '.join(columns)} |", flush=True)
    minutes = (time.perf_counter() - start) / 60
    print(f"\nTarget: {summary['target']}. Records: {summary['records']}. {minutes:.0f} minutes.")


if __name__ == "__main__":
    main()
