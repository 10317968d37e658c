"""A GPU's figures, from the data that `bundle` has packed. Each is written once it is known."""

import argparse
import dataclasses
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import torch

from mia.attacks.bayesian import Base
from mia.attacks.lira import Lira
from mia.attacks.marginal import Marginal
from mia.data.digits import Digits
from mia.data.records import Records
from mia.data.sources.shokri import Location
from mia.experiment import Experiment
from mia.models.vision.convnets import ConvNet, FastNet, ResNet
from mia.runtime.hardware import Hardware
from mia.training.images import feed, loop
from scripts.benchmarks import images, shadows
from scripts.benchmarks.gpu import bundle
from scripts.benchmarks.gpu.photos import photos
from scripts.measure import markdown

REHEARSAL = bool(os.environ.get("MIA_REHEARSE_GPU"))  # on a CPU, with a handful of images
HARDWARE = Hardware()
REPEATS = 2 if REHEARSAL else 3

Rows = Iterator[list[str]]  # the header first


def sized(recipe: ConvNet) -> ConvNet:
    recipe = dataclasses.replace(recipe, hardware=HARDWARE)
    return dataclasses.replace(recipe, epochs=2, image_size=16) if REHEARSAL else recipe


def accurate_shadow(train: Records, test: Records) -> Rows:
    yield ["Seed", "Time", "Test accuracy"]
    for seed in range(REPEATS + 1):  # the first also starts CUDA and its libraries
        yield [str(seed), *images.one_shadow(train, test, seed, sized(images.SHADOW))]


def against_plain_lightning(train: Records, test: Records) -> Rows:
    yield images.HEADER
    for name, recipe in {
        "`fastnet`, `fast`": FastNet(epochs=4),
        "`resnet18`, `paper`": ResNet(epochs=1),
        "`resnet18`, `lira`": ResNet(recipe="lira", epochs=5),
    }.items():
        recipe = dataclasses.replace(sized(recipe), image_size=None)
        yield [name, *images.compare(recipe, train, test, REPEATS)]


def mlp_shadows(*_: Records) -> Rows:
    yield shadows.HEADER
    for name, dataset in {"digits": Digits(), "Location": Location()}.items():
        counts = (1, 2, 2) if REHEARSAL else (REPEATS, 64, 3)
        yield shadows.compare(name, dataset, bundle.FOLDER, *counts, hardware=HARDWARE)


@dataclasses.dataclass(frozen=True)
class Given:
    records: Records

    def load(self, data_dir: Path) -> Records:
        return self.records


def whole_experiment(train: Records, test: Records) -> Rows:
    yield ["Attack", "Shadows", "Cost", "AUC", "TPR at 1% FPR", "Real FPR", "Whole run"]
    count, start = 2 if REHEARSAL else 16, time.perf_counter()
    with tempfile.TemporaryDirectory() as cache:
        summary = Experiment(
            dataset=Given(Records.from_labels(train.features, train.labels)),
            target=sized(FastNet()),
            attacks=[Marginal(), Lira(n_shadows=count), Base(n_shadows=count)],
            fpr=[0.5 if REHEARSAL else 0.01],
            cache_dir=cache,
        ).run().summary  # fmt: skip
    whole = f"{time.perf_counter() - start:.0f} s"
    for row in summary["attacks"]:
        point = row["at_fpr"][0]["calibrated"]
        figures = f"{row['seconds']:.1f} s", f"{row['auc']:.3f}"
        rates = f"{point['tpr']:.1%}", f"{point['fpr']:.2%}"
        yield [row["name"], str(row["n_shadows"]), *figures, *rates, whole]


RATES = ["Network, recipe", "Batch", "Compiled", "First epoch", "Images a second"]


def rates(records: Records, depth: int, name: str, compiled: bool) -> list[str]:
    """The rate is that of the second epoch."""
    hardware = dataclasses.replace(HARDWARE, compile=compiled and not REHEARSAL)
    recipe, ends = ResNet(depth=depth, recipe=name, epochs=2, learning_rate=0.01), [time.time()]
    with mock.patch.object(
        loop.ImageTraining, "after_epoch", side_effect=lambda: ends.append(time.time())
    ):
        dataclasses.replace(sized(recipe), hardware=hardware).fit(records, 0)
    first, rate = ends[1] - ends[0], len(records) / (ends[2] - ends[1])
    settings = str(recipe.schedule.batch_size), "yes" if compiled else "no"
    return [f"`resnet{depth}`, `{name}`", *settings, f"{first:.0f} s", f"{rate:,.0f}"]


def resnet50_on_jpegs(train: Records, test: Records) -> Rows:
    """Files are streamed, as ImageNet's would be."""
    yield RATES
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(feed, "_RESIDENT_SHARE", 0):
        files = photos(train, Path(folder), 20 if REHEARSAL else 15_360)
        for name in ("lira", "paper"):
            yield rates(files, 50, name, compiled=False)


def compiling(train: Records, test: Records) -> Rows:
    yield RATES
    for compiled in (False, True):
        yield rates(train, 18, "lira", compiled)


USUAL = [accurate_shadow, against_plain_lightning, mlp_shadows, whole_experiment, resnet50_on_jpegs]
SECTIONS = {section.__name__: section for section in [*USUAL, compiling]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/gpu.md"))
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=[each.__name__ for each in USUAL]
    )
    arguments = parser.parse_args()
    train, test = (part.take(slice(120 if REHEARSAL else None)) for part in bundle.cifar())
    with arguments.out.open("w", buffering=1) as out:

        def write(text: str) -> None:
            print(text, end="", flush=True)
            out.write(text)

        device = "a rehearsal without a GPU" if REHEARSAL else torch.cuda.get_device_name()
        write(f"On {device}, with {os.cpu_count()} cores and torch {torch.__version__}.\n\n")
        for name in arguments.only:
            rows, start = SECTIONS[name](train, test), time.perf_counter()
            write(f"## {name.replace('_', ' ')}\n\n{markdown(next(rows), [])}")
            for row in rows:
                write(f"| {' | '.join(row)} |\n")
            write(f"\nThis took {time.perf_counter() - start:.0f} s.\n\n")


if __name__ == "__main__":
    main()
