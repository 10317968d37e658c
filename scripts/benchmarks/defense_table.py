"""What each defense costs, and what it leaves to an informed attacker, on Location."""

import argparse
from pathlib import Path

import numpy as np

from mia.attacks.boundary import Boundary
from mia.attacks.combined import Combined
from mia.attacks.learned import Learned
from mia.attacks.lira import Lira
from mia.data.canaries import CanarySplit
from mia.data.sources.shokri import Location
from mia.data.split import RandomSplit
from mia.defenses.dp_sgd import DpSgd
from mia.defenses.label_only import LabelOnly
from mia.defenses.memguard import MemGuard
from mia.defenses.rounding import Round
from mia.defenses.top_k import TopK
from mia.experiment import Experiment
from mia.models.mlp import Mlp
from scripts.benchmarks.attack_suite import ONE_CORE
from scripts.measure import markdown, tprs_in

DEFENSES = {
    "none": None,
    "top_k": TopK(),
    "round": Round(),
    "memguard": MemGuard(**ONE_CORE),
    "label_only": LabelOnly(),
    "dp_sgd": DpSgd(),
}
BY_ANSWERS = [Lira(n_shadows=4), Learned(**ONE_CORE)]
HEADER = [
    "`defense=`",
    "Accuracy",
    "Without `boundary`",
    "Average records",
    "By",
    "Canaries",
    "Epsilon",
]


def row(name: str, arguments: argparse.Namespace) -> list[str]:
    last = Boundary(budget=arguments.budget, n_shadows=4, **ONE_CORE)
    attacks = [*BY_ANSWERS, Combined(**ONE_CORE) if name in ("none", "dp_sgd") else last]
    average, planted = (
        [
            Experiment(
                dataset=Location(),
                target=Mlp(**ONE_CORE),
                attacks=attacks,
                defense=DEFENSES[name],
                split=split,
                seed=seed,
                data_dir=arguments.data,
                cache_dir=arguments.out,
            ).run()
            for seed in range(arguments.seeds)
        ]
        for split in (RandomSplit(), CanarySplit())
    )
    usual, worst = (
        {attack: np.mean([tprs_in(run)[attack] for run in runs]) for attack in tprs_in(runs[0])}
        for runs in (average, planted)
    )
    best = max(usual, key=usual.get)
    return [
        f"`{name}`",
        f"{np.mean([run.summary['target']['test_accuracy'] for run in average]):.1%}",
        f"{max(tpr for attack, tpr in usual.items() if attack != 'boundary'):.1%}",
        f"{usual[best]:.1%}",
        f"`{best}`",
        f"{max(worst.values()):.1%}",
        f"{np.mean([run.summary['epsilon']['lower_bound'] for run in planted]):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=int, default=300, help="of boundary")
    parser.add_argument("--out", type=Path, default=Path("outputs/defense_table"))
    arguments = parser.parse_args()
    print(markdown(HEADER, []), end="")
    for name in DEFENSES:
        print(f"| {' | '.join(row(name, arguments))} |", flush=True)


if __name__ == "__main__":
    main()
