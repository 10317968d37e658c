"""What each defense costs and what it leaves to an informed attacker, on Location."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

from mia.report.results import Results
from scripts.measure import RUN_PY

DEFENSES = ["none", "top_k", "round", "memguard", "label_only", "dp_sgd"]
HEADER = """\
| `defense=` | Test accuracy | L1 distortion | `classifier` accuracy | `lira` AUC | `lira` TPR \
| Its FPR |
|---|--:|--:|--:|--:|--:|--:|"""


def figures(classifier: dict, lira: dict) -> list[float]:
    point = lira["attacks"][0]["at_fpr"][0]["calibrated"]
    return [
        lira["target"]["test_accuracy"],
        lira["defense"]["l1_distortion"] if lira["defense"] else 0,
        classifier["attacks"][0]["accuracy"],
        lira["attacks"][0]["auc"],
        point["tpr"],
        point["fpr"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("outputs/defense_table"))
    arguments = parser.parse_args()
    n, out = arguments.seeds, arguments.out
    sweep = [f"seed=range({n})", "attack.n_shadows=4", "fpr=0.01"]
    data = ["dataset=location", f"data_dir={arguments.data}", f"cache_dir={out / 'cache'}"]
    print(HEADER)
    for name in DEFENSES:
        runs = []
        for attack in ("classifier", "lira"):
            folder = out / name / attack
            chosen = [f"defense={name}", f"attack={attack}", f"hydra.sweep.dir={folder}"]
            subprocess.run([*RUN_PY, "-m", *data, *sweep, *chosen], stdout=sys.stderr, check=True)
            runs.append([Results.load(folder / str(job)).summary for job in range(n)])
        means = np.mean(list(map(figures, *runs)), axis=0)
        formats = (".1%", ".3f", ".1%", ".3f", ".1%", ".1%")
        print(f"| `{name}` | {' | '.join(map(format, means, formats))} |", flush=True)


if __name__ == "__main__":
    main()
