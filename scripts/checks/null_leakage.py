"""Attack targets that never saw their "members", where any power would be a fault."""

import argparse
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import stats

from mia.attacks.learned import Learned
from mia.attacks.surrogate import Surrogate
from mia.data.sources.table import Table
from mia.experiment import Experiment
from scripts.benchmarks.attack_suite import ONE_CORE, TARGETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="with the label last")
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    records, figures = Table(path=arguments.table).load(Path()), []
    for seed in range(arguments.seeds):
        order = np.random.default_rng(seed).permutation(len(records))
        unrelated, rest = map(records.take, np.split(order, [len(order) // 4]))
        model = TARGETS["trees"].fit(unrelated, seed)
        with tempfile.TemporaryDirectory() as cache:
            results = Experiment(
                dataset=SimpleNamespace(load=lambda _, rest=rest: rest),
                target=SimpleNamespace(fit=lambda *_, model=model: model),
                shadow=TARGETS["trees"],
                attacks=[Surrogate(**ONE_CORE), Learned(**ONE_CORE)],
                seed=seed,
                cache_dir=cache,
            ).run()
        points = [
            (row["auc"], row["at_fpr"][0]["calibrated"]) for row in results.summary["attacks"]
        ]
        figures.append([[auc, point["tpr"], point["fpr"]] for auc, point in points])
    print("| Attack | AUC | TPR at 1% | Real FPR |\n|---|--:|--:|--:|")
    for name, rows in zip(("surrogate", "learned"), np.swapaxes(figures, 0, 1), strict=True):
        cells = (f"{column.mean():.4f} ± {stats.sem(column):.4f}" for column in rows.T)
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
