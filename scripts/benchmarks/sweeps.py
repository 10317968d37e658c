"""What a second worker and a shared cache gain in a sweep. Run it on an idle machine."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from mia.report.results import read_run
from scripts.measure import RUN_PY, markdown, measure

PARALLEL = ["attack=marginal,gaussian,lira,surrogate", "seed=range(6)"]
SHARED = "attack=lira,lira_offline,rmia,base,gaussian,marginal"


def sweep(folder: Path, cache: Path | str, *overrides: str) -> tuple[float, int]:
    """Seconds, and models trained."""
    places = [f"hydra.sweep.dir={folder}", f"cache_dir={cache}"]
    seconds, _ = measure([*RUN_PY, "-m", *overrides, *places])
    return seconds, sum(read_run(job)["models_trained"] for job in folder.glob("[0-9]*"))


def same_scores(first: Path, second: Path) -> bool:
    return all(
        pd.read_parquet(file).equals(pd.read_parquet(second / file.relative_to(first)))
        for file in first.glob("*/scores.parquet")
    )


def rows(data: list[str], work: Path) -> list[list[object]]:
    one, two = (["hydra/launcher=joblib", f"hydra.launcher.n_jobs={n}"] for n in (1, 2))
    plans = [  # its name, the sweep that it is compared with, its cache, its overrides
        ("24 jobs, one worker, one thread", 0, "a", [*PARALLEL, *one, "trainer.threads=1"]),
        ("24 jobs, two workers", 0, "b", [*PARALLEL, *two]),
        ("the same again", 0, "b", [*PARALLEL, *two]),
        ("6 attacks, a cache each", 3, "c${hydra:job.num}", [SHARED]),
        ("6 attacks, one cache", 3, "d", [SHARED]),
    ]
    times, found = [], []
    for number, (name, baseline, cache, overrides) in enumerate(plans):
        seconds, trained = sweep(work / str(number), work / cache, *data, *overrides)
        times.append(seconds)
        same = "yes" if same_scores(work / str(baseline), work / str(number)) else "NO"
        against = [f"{times[baseline] / seconds:.2f}x", same] if baseline != number else ["", ""]
        found.append([name, f"{seconds:.1f} s", trained, *against])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="such as dataset=location data_dir=DIR")
    with tempfile.TemporaryDirectory() as work:
        found = rows(parser.parse_args().overrides, Path(work))
    print(markdown(["Sweep", "Time", "Models trained", "Gain", "Same scores"], found))


if __name__ == "__main__":
    main()
