"""Images per second in training: mia against a plain Lightning loop. `make gpu` has a GPU's cases.

Without a data folder the images are generated, and the accuracies say nothing.
"""

import argparse
import dataclasses
import os
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mia.data.records import Records
from mia.data.sources.cifar import Cifar10
from mia.data.sources.imagenet import ImageNet
from mia.models.vision.convnets import ConvNet, FastNet, ResNet, WideResNet
from scripts.benchmarks.plain_images import Plain
from scripts.measure import markdown

ON_GPU = torch.cuda.is_available()
# The baseline gets the number of loader processes that suits it: on a CPU they cost it cores.
WORKERS = min(os.cpu_count() or 1, 16) if ON_GPU else 0
# Name: recipe, training images, whether they are photos in files.
CASES = {
    "`fastnet`, `fast`": (FastNet(epochs=3), 6000, False),
    "`resnet10`, `paper`": (ResNet(depth=10, epochs=2), 2000, False),
    "`wrn28_1`, `lira`": (WideResNet(width=1, epochs=3), 4096, False),
    "`resnet18`, `fast`, 224 px JPEGs": (ResNet(recipe="fast", epochs=2, batch_size=32), 480, True),
}
SHADOW = FastNet(width=64, epochs=30, batch_size=256)
HEADER = [
    "Network, recipe", "Epochs x images", "mia", "Plain", "Plain, bf16", "Ratio", "To bf16",
    "Accuracy, mia", "Plain", "Plain, bf16",
]  # fmt: skip


def records_for(data: Path | None, n: int, photos: bool) -> tuple[Records, Records]:
    rng = np.random.default_rng(0)
    if data is None:
        pixels = rng.integers(256, size=(n + 2000, 32, 32, 3), dtype=np.uint8)
        records, n_train = Records.from_labels(pixels, rng.integers(10, size=len(pixels))), n
    else:
        records = (ImageNet() if photos else Cifar10()).load(data)
        n_train = records.n_train
    test = n_train + rng.permutation(len(records) - n_train)[:2000]
    return records.take(rng.permutation(n_train)[:n]), records.take(test)


def compare(recipe: ConvNet, train: Records, test: Records, repeats: int) -> list[str]:
    trainers = [
        lambda recipe, records, seed: recipe.fit(records, seed),
        partial(Plain, precision="32-true", workers=WORKERS),
        partial(Plain, precision="bf16-mixed", workers=WORKERS),
    ]
    # Untimed: libraries load and choose their kernels, as they do once for a pool of shadows.
    warm_up = train if ON_GPU else train.take(slice(recipe.schedule.batch_size))
    for fit in trainers:
        fit(dataclasses.replace(recipe, epochs=1), warm_up, 0)
    rates, accuracies = np.zeros((2, len(trainers), repeats))
    for seed in range(repeats):
        for place, fit in enumerate(trainers):
            start = time.perf_counter()
            model = fit(recipe, train, seed)
            rates[place, seed] = recipe.schedule.epochs * len(train) / (time.perf_counter() - start)
            accuracies[place, seed] = np.mean(model.logits(test).argmax(axis=1) == test.labels)
    ours, plain, mixed = map(statistics.median, rates)
    errors = accuracies.std(axis=1, ddof=1) / repeats**0.5
    return [
        f"{recipe.schedule.epochs} x {len(train):,}",
        *(f"{rate:,.0f}" for rate in (ours, plain, mixed)),
        *(f"{ours / rate:.1f}x" for rate in (plain, mixed)),
        *(
            f"{100 * a.mean():.1f} ± {100 * e:.1f}%"
            for a, e in zip(accuracies, errors, strict=True)
        ),
    ]


def one_shadow(train: Records, test: Records, seed: int, recipe: ConvNet = SHADOW) -> list[str]:
    """Its time and its test accuracy."""
    start = time.perf_counter()
    model = recipe.fit(train, seed)
    seconds = time.perf_counter() - start
    return [f"{seconds:.1f} s", f"{np.mean(model.logits(test).argmax(axis=1) == test.labels):.2%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="holds cifar10/ and imagenet/")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shadow", action="store_true", help="time one accurate shadow instead")
    arguments = parser.parse_args()
    data = arguments.data
    print(torch.cuda.get_device_name() if ON_GPU else f"{os.cpu_count()} CPU cores")
    if arguments.shadow:
        train, test = records_for(data, 25_000, photos=False)
        if data:
            whole = Cifar10().load(data)
            test = whole.take(slice(whole.n_train, None))
        print(*one_shadow(train, test, 0))
        return
    print(markdown(HEADER, []), end="")
    for name, (recipe, n, photos) in CASES.items():
        if not photos or (data and (data / "imagenet").is_dir()):
            cells = compare(recipe, *records_for(data, n, photos), arguments.repeats)
            print(f"| {' | '.join([name, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
