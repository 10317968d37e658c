"""The attacks on regression and multi-label targets, on tables that they were not developed on."""

import argparse
import json
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from mia.attacks.bayesian import Base
from mia.attacks.gaussian import Gaussian
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.attacks.regressors.boosting import CatBoostRegressor
from mia.attacks.surrogate import Surrogate
from mia.data.sources.table import Table
from mia.data.split import RandomSplit
from mia.experiment import Experiment
from scripts.benchmarks.attack_suite import ONE_CORE, TARGETS
from scripts.measure import markdown

LEVEL, HARD = 0.01, 0.3  # a case counts where the baseline finds under 30%
TABLES = {
    "California": ("california_housing", "median_house_value"),
    "California, two outputs": ("california_housing", ["median_house_value", "median_income"]),
    "diamonds": ("diamonds", "price"),
    "yeast": ("yeast", "Class*"),
}
CASES = [
    *(("California", target) for target in ("trees", "forest", "ReLU MLP")),
    *(("California, two outputs", target) for target in ("trees", "pruned forest")),
    *(("diamonds", target) for target in ("trees", "forest", "ReLU MLP")),
    *(("yeast", target) for target in ("small trees", "pruned forest", "early MLP", "MLP")),
]
ATTACKS = {
    "loss": Marginal(),
    "gaussian": Gaussian(regressor=CatBoostRegressor(**ONE_CORE)),
    "surrogate": Surrogate(**ONE_CORE),
    "lira 16": Lira(n_shadows=16),
    "base 16": Base(n_shadows=16),
    "learned 4": Learned(**ONE_CORE),
}


def calibrated(data: Path, out: Path, table: str, target: str, seed: int) -> list[list[float]]:
    """Each attack's TPR and real FPR."""
    folder, (name, label) = out / f"{table} {target} {seed}", TABLES[table]
    if not (folder / "results.json").exists():
        Experiment(
            dataset=Table(path=data / "regression" / f"{name}.csv.gz", label=label),
            target=TARGETS[target],
            attacks=list(ATTACKS.values()),
            split=RandomSplit(subset=8000),
            fpr=[LEVEL],
            seed=seed,
            cache_dir=out / "cache",
        ).run().save(folder)
    rows = json.loads((folder / "results.json").read_text())["attacks"]
    return [[row["at_fpr"][0]["calibrated"][rate] for rate in ("tpr", "fpr")] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds regression/")
    parser.add_argument("--out", type=Path, default=Path("outputs/tasks"), help="kept between runs")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    runs = Parallel(arguments.jobs)(
        delayed(calibrated)(arguments.data, arguments.out, *case, seed)
        for case in CASES
        for seed in range(arguments.seeds)
    )
    tpr, fpr = np.reshape(runs, (len(CASES), arguments.seeds, -1, 2)).mean(axis=1).T
    rows = [
        [", ".join(case), *(f"{each:.1%}" for each in own)]
        for case, own in zip(CASES, tpr.T, strict=True)
    ]
    rows.append(["Mean real FPR", *(f"{each:.2%}" for each in fpr.mean(axis=1))])
    print(markdown(["Case", *ATTACKS], rows))
    # No attack counts as worse than guessing, which would flatter the ratios.
    found = dict(zip(ATTACKS, tpr.clip(min=LEVEL), strict=True))
    for ours, baseline in (
        ("surrogate", "loss"),
        ("learned 4", "lira 16"),
        ("learned 4", "base 16"),
    ):
        ratios = (found[ours] / found[baseline])[found[baseline] < HARD]
        print(f"{ours} over {baseline}: {stats.gmean(ratios):.2f}x on {len(ratios)} cases")


if __name__ == "__main__":
    main()
