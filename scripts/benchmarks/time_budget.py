"""How long default audits take, against their time budget. Run it on an idle machine."""

import argparse
import time
import warnings
from pathlib import Path

import timm
import torch

import mia
from mia.data.sources.cifar import Cifar10
from scripts.benchmarks.gate import models
from scripts.measure import markdown


def on_table(data: Path, name: str, size: int, as_function: bool = False):
    features, labels = models.table(data, "Income", size, 0)
    sides = [(features[at::2], labels[at::2]) for at in (0, 1)]
    model = models.MODELS[name][1](*sides[0])
    return (lambda batch: model.predict_proba(batch)) if as_function else model, *sides


def on_images(data: Path, size: int):
    """Untrained, as only its cost matters."""
    records = Cifar10().load(data).take(slice(size))
    images = torch.tensor(records.features).permute(0, 3, 1, 2) / 255
    sides = [(images[at::2], torch.tensor(records.labels[at::2])) for at in (0, 1)]
    return timm.create_model("resnet10t", num_classes=10), *sides


CASES = {
    "XGBoost, 40,000 rows": lambda data: on_table(data, "XGBoost", 40_000),
    "The same as a function": lambda data: on_table(data, "XGBoost", 40_000, as_function=True),
    "A forest as a function, 8,000 rows": lambda data: on_table(data, "full forest", 8000, True),
    "A torch MLP, 20,000 rows": lambda data: on_table(data, "torch, 100 steps", 20_000),
    "ResNet-10, 6,000 images": lambda data: on_images(data, 6000),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the benchmarks' folder")
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(markdown(["Case", "Share of the budget", "Records audited", "Last attack"], []), end="")
    for name, build in CASES.items():
        given, start = build(arguments.data), time.perf_counter()
        summary = mia.audit(*given, time_budget=arguments.seconds).summary
        share, last = (time.perf_counter() - start) / arguments.seconds, summary["attacks"][-1]
        attack = f"`{last['name']}`, {last['n_shadows']} shadows"
        print(
            f"| {name} | {share:.2f} | {sum(summary['records'].values()):,} | {attack} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
