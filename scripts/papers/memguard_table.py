"""Attack accuracy against MemGuard's budget on Location, in Xie and Pei's setting."""

import argparse
import dataclasses
import itertools
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from mia.attacks.classifier import Classifier
from mia.attacks.correctness import Correctness
from mia.attacks.entropy import Entropy
from mia.data.sources.shokri import Location
from mia.data.split import MemGuardSplit
from mia.defenses.memguard import MemGuard
from mia.defenses.nlm import NonLocalMeans
from mia.experiment import Experiment
from mia.models.mlp import SgdMlp
from mia.runtime.hardware import Hardware

BUDGETS = [0, 0.1, 0.3, 0.5, 0.7, 1.0]
# Read off the plots in the authors' repository.
PAPER = {
    "paper": [0.73, 0.69, 0.62, 0.55, 0.52, 0.50],
    "paper, denoised": [0.77, 0.75, 0.71, 0.67, 0.64, 0.58],
}
ONE_CORE = Hardware(threads=1)
PAPERS_ATTACK = Classifier(network="large", shadows="public", n_shadows=1, hardware=ONE_CORE)
DENOISERS = {
    "": None,
    ", denoised": NonLocalMeans(),
    ", authors' weights": NonLocalMeans(own_weight="two", normalise=False),
}


def network(**changes: object) -> Classifier:
    return dataclasses.replace(PAPERS_ATTACK, **changes)


# Name: the attack, whether it is informed, its denoiser.
PARTS = {
    "paper": {
        name + suffix: (network(network=name), False, denoiser)
        for name in ("large", "medium", "small")
        for suffix, denoiser in DENOISERS.items()
    },
    "control": {
        "large, not normalised": (network(), False, NonLocalMeans(normalise=False)),
    },
    "informed": {
        "correctness": (Correctness(), True, None),
        "entropy": (Entropy(), True, None),
        "informed, no labels": (Classifier(use_label=False, hardware=ONE_CORE), True, None),
        "informed, labels": (Classifier(hardware=ONE_CORE), True, None),
    },
    "attempts": {
        "PGD": (network(pgd_radius=0.02, epochs=100), False, None),
        "PGD, non-local block": (network(pgd_radius=0.02, non_local=True, epochs=100), False, None),
        "ResNet-18": (network(network="resnet18", epochs=10), False, None),
    },
}


def one_job(arguments: argparse.Namespace, part: str, seed: int) -> list[dict]:
    rows = []
    for name, (attack, informed, denoiser) in PARTS[part].items():
        file = arguments.out / f"{name}, seed {seed}.json"
        if not file.exists():
            summaries = [
                Experiment(
                    dataset=Location(),
                    split=MemGuardSplit(),
                    target=SgdMlp(hardware=ONE_CORE),
                    defense=MemGuard(
                        budget=budget,
                        hidden=(512, 256, 128, 64),
                        epochs=400,
                        learning_rate=0.001,
                        hardware=ONE_CORE,
                    ),
                    attacks=[attack],
                    informed=informed,
                    denoise=denoiser,
                    seed=seed,
                    fpr=[0.01],
                    data_dir=arguments.data,
                    cache_dir=arguments.out / "cache",
                )
                .run()
                .summary
                for budget in BUDGETS
            ]
            file.write_text(json.dumps(summaries))
        for budget, summary in zip(BUDGETS, json.loads(file.read_text()), strict=True):
            figures = summary["attacks"][0] | summary["defense"] | summary["target"]
            rows.append(figures | {"case": name, "budget": budget})
    return rows


def print_table(frame: pd.DataFrame, figure: str) -> None:
    groups = frame.groupby(["case", "budget"], sort=False)[figure]
    print(f"\n{figure}, standard errors up to {groups.sem().max():.3f}\n")
    print(f"| Budget | {' | '.join(f'{b:g}' for b in BUDGETS)} |\n|---|" + "--:|" * len(BUDGETS))
    for name, means in groups.mean().groupby("case", sort=False):
        print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in means)} |")


def plot(frame: pd.DataFrame, file: Path) -> None:
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.8), sharey=True, layout="constrained")
    groups = frame.groupby(["case", "budget"])["accuracy"]
    for panel, name in zip(panels, ("large", "medium", "small"), strict=True):
        for colour, (label, values) in enumerate(PAPER.items()):
            panel.plot(BUDGETS, values, "--", color=f"C{colour}", label=label)
        ours = {name + suffix: f"mia{suffix}" for suffix in DENOISERS}
        for colour, (case, label) in enumerate((ours | {"informed, no labels": None}).items()):
            if case in set(frame["case"]):
                means, errors = groups.mean()[case], np.nan_to_num(groups.sem()[case])
                style = {"color": f"C{colour}", "marker": ".", "label": label or f"mia, {case}"}
                panel.errorbar(BUDGETS, means, errors, **style)
        panel.set(title=f"{name} network", xlabel="MemGuard's budget")
    panels[0].set_ylabel("Attack accuracy")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(file, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--out", type=Path, default=Path("outputs/memguard_table"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        jobs = list(itertools.product(arguments.parts, arguments.seeds))
        done = pool.map(partial(one_job, arguments), *zip(*jobs, strict=True))
        frame = pd.DataFrame([row for rows in done for row in rows])
    for figure in ("accuracy", "rethresholded_accuracy", "auc"):
        print_table(frame, figure)
    print(
        frame.groupby("budget")[
            ["l1_distortion", "answers_changed", "train_accuracy", "test_accuracy"]
        ].mean()
    )
    plot(frame, arguments.out / "memguard.png")


if __name__ == "__main__":
    main()
