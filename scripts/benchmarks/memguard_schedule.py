"""What MemGuard leaves to attackers with its classifier's default schedule, and the papers'."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

from mia.attacks.classifier import Classifier
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.data.sources.acs import Acs
from mia.data.sources.shokri import Location
from mia.data.split import RandomSplit
from mia.defenses.memguard import MemGuard
from mia.experiment import Experiment
from mia.models.boosting import CatBoost
from mia.models.mlp import Mlp
from scripts.measure import markdown

SCHEDULES = {"default": MemGuard(), "papers'": MemGuard(epochs=400, learning_rate=0.001)}
HEADER = [
    "Case", "Schedule", "L1 distortion", "`marginal` AUC", "`classifier` accuracy", "`lira` AUC",
    "`lira` TPR",
]  # fmt: skip


def figures(summary: dict) -> list[float]:
    marginal, classifier, lira = summary["attacks"]
    tpr = lira["at_fpr"][0]["calibrated"]["tpr"]
    distortion = summary["defense"]["l1_distortion"]
    return [distortion, marginal["auc"], classifier["accuracy"], lira["auc"], tpr]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/ and acs2018/")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    income = Acs(path=arguments.data / "acs2018" / "income_ny.parquet")
    cases = {
        "Location, MLP": {"dataset": Location(), "target": Mlp()},
        "ACS Income, trees": {
            "dataset": income,
            "target": CatBoost(),
            "split": RandomSplit(subset=5000),
        },
    }
    attacks = [Marginal(), Classifier(n_shadows=4), Lira(n_shadows=4)]
    print(markdown(HEADER, []), end="")
    with tempfile.TemporaryDirectory() as cache:
        common = {"attacks": attacks, "fpr": 0.01, "data_dir": arguments.data, "cache_dir": cache}
        for case, parts in cases.items():
            for name, defense in SCHEDULES.items():
                runs = [
                    figures(Experiment(**parts, **common, defense=defense, seed=seed).run().summary)
                    for seed in range(arguments.seeds)
                ]
                cells = map("{:.3f} ± {:.3f}".format, np.mean(runs, axis=0), stats.sem(runs))
                print(f"| {' | '.join([case, name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
