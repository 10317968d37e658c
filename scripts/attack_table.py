"""Run every attack on the real tables through run.py, and print the means over seeds."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from measure import RUN_PY

from mia.report.results import Results

ATTACKS = ["marginal", "quantile", "gaussian", "lira_offline", "lira"]
TABLES = {
    "wine": ("openml", "openml/361057_wine.csv.gz"),
    "kdd_ipums": ("openml", "openml/361064_kdd_ipums_la_97-small.csv.gz"),
    "phoneme": ("openml", "openml/361067_phoneme.csv.gz"),
    "eye_movements": ("openml", "openml/361070_eye_movements.csv.gz"),
    "ACS Income": ("acs", "acs2018/income_ny.parquet"),
    "ACS PublicCoverage": ("acs", "acs2018/public_coverage_ny.parquet"),
    "ACS Mobility": ("acs", "acs2018/mobility_ny.parquet"),
}
HEADER = """\
| Data, target's accuracy | Attack | Precision | TPR | FPR | Native FPR | Pinball | AUC | Cost |
|---|---|--:|--:|--:|--:|--:|--:|--:|"""


def cases(data: Path) -> dict[str, list[str]]:
    location = ["dataset=location", f"data_dir={data}"]
    return {"Location": location, "Location, ReLU": [*location, "target.activation=relu"]} | {
        name: [f"dataset={source}", f"dataset.path={data / file}", "target=catboost"]
        for name, (source, file) in TABLES.items()
    }


def row(attacks: list[dict]) -> list[str]:
    at = [attack["at_fpr"][0] for attack in attacks]
    tpr, fpr = (np.array([each["calibrated"][rate] for each in at]) for rate in ("tpr", "fpr"))
    native = ["", ""]
    if at[0]["native"]:
        native = [
            f"{np.mean([each['native']['fpr'] for each in at]):.1%}",
            f"{np.mean([each['pinball_loss'] for each in at]):.3f}",
        ]
    return [
        f"`{attacks[0]['name']}`",
        f"{tpr.mean() / (tpr.mean() + fpr.mean()):.1%}",
        f"{100 * tpr.mean():.1f} ± {100 * tpr.std(ddof=1) / len(tpr) ** 0.5:.1f}%",
        f"{fpr.mean():.1%}",
        *native,
        f"{np.mean([attack['auc'] for attack in attacks]):.3f}",
        f"{np.mean([attack['seconds'] for attack in attacks]):.1f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/, openml/ and acs2018/")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("outputs/attack_table"))
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    print(HEADER)
    for number, (name, overrides) in enumerate(cases(arguments.data).items()):
        folder = arguments.out / str(number)
        sweep = [f"attack={','.join(ATTACKS)}", f"seed=range({len(seeds)})", "fpr=0.01"]
        places = [f"hydra.sweep.dir={folder}", f"cache_dir={arguments.out / 'cache'}"]
        subprocess.run([*RUN_PY, "-m", *overrides, *sweep, *places], stdout=sys.stderr, check=True)
        for position in range(len(ATTACKS)):
            jobs = [folder / str(position * len(seeds) + seed) for seed in seeds]
            runs = [Results.load(job).summary for job in jobs]
            train, test = (
                np.mean([run["target"][f"{part}_accuracy"] for run in runs])
                for part in ("train", "test")
            )
            first = "" if position else f"{name}, {train:.0%} / {test:.0%}"
            cells = [first, *row([run["attacks"][0] for run in runs])]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
