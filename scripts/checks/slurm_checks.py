"""What must hold of sweeps on Slurm. `slurm_sweep.sh` starts a cluster and runs this."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from mia.report.results import read_run
from scripts.measure import RUN_PY

SLURM = "hydra/launcher=submitit_slurm"
POOL = ["target=catboost", "target.iterations=150", "attack=lira", "attack.n_shadows=16"]


def start(folder: Path, cache: Path, *overrides: str) -> subprocess.Popen:
    places = [f"hydra.sweep.dir={folder}", f"cache_dir={cache}"]
    return subprocess.Popen([*RUN_PY, "-m", *places, *overrides], stdout=subprocess.DEVNULL)


def trained(folder: Path) -> list[int]:
    files = sorted(folder.glob("*/results.json"))
    return [read_run(file.parent)["models_trained"] for file in files]


def same_scores(*folders: Path) -> bool:
    first, *others = (pd.read_parquet(folder / "scores.parquet") for folder in folders)
    return all(map(first.equals, others))


def check(claim: str, holds: bool) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {claim}", flush=True)
    if not holds:
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the runs and their caches")
    work = parser.parse_args().work
    start(work / "local", work / "cache0", *POOL).wait()
    reference = work / "local" / "0"

    status = start(work / "pool", work / "cache1", SLURM, *POOL, "worker=0,1").wait()
    counts = trained(work / "pool")
    check(f"two jobs share 17 models as {counts}", status == 0 and sum(counts) == 17 > max(counts))
    check("their scores are a local run's", same_scores(reference, *work.glob("pool/[01]")))

    mixed = [SLURM, *POOL, "attack=marginal,lira", "attack.n_shadows=1,4,16"]
    status = start(work / "mixed", work / "cache1", *mixed).wait()
    counts = trained(work / "mixed")
    check("one job of four fails, the others train nothing", (status, counts) == (2, [0, 0, 0]))

    driver = start(work / "preempted", work / "cache2", SLURM, *POOL)
    while len(list(work.glob("cache2/v1/models/*/entry.json"))) < 6 and driver.poll() is None:
        time.sleep(0.1)
    job = subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).strip()
    subprocess.run(["scontrol", "requeue", job], check=True)  # as PreemptMode=REQUEUE does
    status, counts = driver.wait(), trained(work / "preempted")
    check(f"a preempted job resumes, and trains {counts} of 17", status == 0 < sum(counts) <= 11)
    check("its scores are an undisturbed run's", same_scores(reference, work / "preempted" / "0"))


if __name__ == "__main__":
    main()
