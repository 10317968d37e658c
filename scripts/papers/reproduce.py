"""Run the papers' experiments on the data that is present, and print our figures beside theirs."""

import argparse
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from scripts.benchmarks import cost
from scripts.measure import RUN_PY
from scripts.papers import beside_papers

OPENML = {
    "361057": "wine",
    "361064": "kdd_ipums_la_97-small",
    "361067": "phoneme",
    "361070": "eye_movements",
}
ACS = {
    "PublicCoverage": "public_coverage",
    "Income": "income",
    "TravelTime": "travel_time",
    "Mobility": "mobility",
}
CIFAR = ["cifar10", "cifar100"]
IMAGES, MEMGUARD = [*CIFAR, "cinic10", "imagenet"], ["location", "texas100", "chmnist"]
# The datasets of the full and of the small version, and the report.
EXPERIMENTS = {
    "tables": ([*OPENML, *ACS], [*OPENML, *ACS], beside_papers.tables),
    "vision": (IMAGES, IMAGES, beside_papers.vision),
    "resnets": (CIFAR, ["cifar100"], beside_papers.resnets),
    "mismatch": (CIFAR, ["cifar100"], beside_papers.mismatch),
    "pinball": (IMAGES, IMAGES, beside_papers.pinball),
    "memguard_curves": (MEMGUARD, ["location"], beside_papers.memguard),
    "denoising_times": (MEMGUARD, ["location"], beside_papers.denoising_times),
}


@dataclass(frozen=True)
class Source:
    file: Path  # it is present if this is
    key: str
    value: str
    fixed: tuple[str, ...] = ()


def sources_of(name: str, data: Path) -> Iterator[Source]:
    """The official files first, then a prepared table."""
    prepared = ("dataset=openml", "dataset.task_id=1")  # the path replaces the task
    if name in OPENML:
        yield Source(data / f"openml/{name}.parquet", "dataset.task_id", name, ("dataset=openml",))
        file = data / f"openml/{name}_{OPENML[name]}.csv.gz"
        yield Source(file, "dataset.path", str(file), prepared)
    elif name in ACS:
        yield Source(data / "acs/2018/csv_pny.zip", "dataset.task", name, ("dataset=acs",))
        file = data / f"acs2018/{ACS[name]}_ny.parquet"
        yield Source(file, "dataset.path", str(file), prepared)
    else:
        yield Source(data / name, "dataset", name)


def present(datasets: Iterable[str], data: Path) -> dict[str, Source]:
    found = {}
    for name in datasets:
        sources = list(sources_of(name, data))
        if there := [source for source in sources if source.file.exists()]:
            found[name] = there[0]
        else:
            print(f"Not run on {name}: there is no {sources[0].file}.\n", flush=True)
    return found


def quoted(value: object) -> str:
    return "'" + str(value).replace("'", r"\'") + "'"


def sweeps_of(sources: Sequence[Source]) -> list[list[str]]:
    """Datasets go together where they can, so that parallel jobs do not wait for one search."""
    values = defaultdict(list)
    for source in sources:
        is_path = source.key == "dataset.path"
        values[source.fixed, source.key].append(quoted(source.value) if is_path else source.value)
    return [[*fixed, f"{key}={','.join(own)}"] for (fixed, key), own in values.items()]


def reproduce(name: str, arguments: argparse.Namespace) -> bool:
    """Whether all went well."""
    full, small, report = EXPERIMENTS[name]
    experiment = name if arguments.full else f"{name}_small"
    folder = arguments.out / experiment
    print(f"\n## {experiment}\n", flush=True)
    found = present(full if arguments.full else small, arguments.data)
    common = [f"experiment={experiment}", f"data_dir={quoted(arguments.data)}", *arguments.set]
    sweeps = [[*common, *own] for own in sweeps_of(list(found.values()))]
    if not sweeps or (arguments.full and not is_wanted(sweeps, arguments.yes)):
        return True
    # A new folder each time, so that no table mixes in runs with earlier settings.
    folder /= arguments.started
    statuses = [
        subprocess.run(
            [*RUN_PY, *arguments.launcher, f"hydra.sweep.dir={quoted(folder / str(n))}", *sweep],
            stdout=sys.stderr,
        ).returncode
        for n, sweep in enumerate(sweeps)
    ]
    if any(folder.rglob("results.json")):
        names = {(source.key, source.value.lower()): name for name, source in found.items()}
        print(text := report(beside_papers.cells_by_dataset(folder, names)), flush=True)
        (folder / "beside_paper.md").write_text(text, "utf-8")
    if any(statuses):
        print("Some jobs failed, and are missing above.", flush=True)
    return not any(statuses)


def is_wanted(sweeps: Sequence[Sequence[str]], yes: bool) -> bool:
    for sweep in sweeps:
        print(cost.statement(sweep), end="\n\n", flush=True)
    if yes or (sys.stdin.isatty() and input("Start? [y/N] ").strip().lower() in ("y", "yes")):
        return True
    print("Not started. --yes starts without asking.", flush=True)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="nothing is downloaded")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--full", action="store_true", help="the papers' sizes")
    parser.add_argument("--yes", action="store_true", help="do not ask after stating the cost")
    parser.add_argument("--set", nargs="+", default=[], help="overrides, such as cache_dir=DIR")
    parser.add_argument("--launcher", nargs="+", default=["hydra/launcher=joblib"])
    parser.add_argument("--out", type=Path, default=Path("outputs/reproduce"))
    arguments = parser.parse_args()
    arguments.started = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    outcomes = [reproduce(name, arguments) for name in arguments.only]
    sys.exit(0 if all(outcomes) else 3)


if __name__ == "__main__":
    main()
