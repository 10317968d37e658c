"""Race the peers on the same targets, records and cores. Run it on an idle machine."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd

from scripts.benchmarks.race import cases, standings
from scripts.measure import tpr_at_one_percent

LIRAS = [
    f"lira {count} {mode} {variance}"
    for count in (16, 32, 64, 100)
    for mode in ("online", "offline")
    for variance in ("fixed", "own")
    if mode == "online" or count in (16, 100)
]
# The tool, the cores that it gets, its attacks.
HEATS = [
    ("mia", 2, [*standings.LADDER, *standings.WITH_THE_FILE, "lira 16"]),
    ("SACRO-ML", 2, ["quantile", *LIRAS]),
    ("ART", 2, ["nn", "gb", "gb 4"]),
    ("PrivacyGuard", 2, ["rmia 4", "rmia 16"]),
]
# For their times alone, so with the first seed only.
TIME_TRIALS = [
    ("mia", 2, ["lira 100"]),
    ("mia", 1, ["lira 16"]),
    ("SACRO-ML", 1, ["lira 16 online fixed"]),
]


def tpr_of(scores) -> float:
    return tpr_at_one_percent([True] * cases.SIZE + [False] * (len(scores) - cases.SIZE), scores)


def heat(python: Path, tool: str, cores: int, names: list[str], case: Path) -> list[dict]:
    allowed, out = sorted(os.sched_getaffinity(0))[:cores], case.with_name("scores")
    process = subprocess.run(
        [python, Path(__file__).with_name("entries.py"), tool, case, out, *names],
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(process.stderr)
    return [
        {"tool": tool, "cores": cores, "attack": name, "tpr": tpr_of(scores)}
        | {"seconds": seconds, "fitting": fitting}
        for name, scores, seconds, fitting in pickle.loads(out.read_bytes())
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/, openml/ and acs2018/")
    parser.add_argument("peers", type=Path, help="the Python of the venv that `make bench` builds")
    parser.add_argument("--suite", choices=cases.SUITES, default="final")
    parser.add_argument("--models", nargs="+", choices=cases.MODELS, default=list(cases.MODELS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path("outputs/race.csv"))
    arguments, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    chosen = [case for case in cases.SUITES[arguments.suite] if case[1] in arguments.models]
    with tempfile.TemporaryDirectory() as folder:
        for seed in arguments.seeds:
            for name, kind in chosen:
                print(f"{name}, {kind}, seed {seed}", file=sys.stderr)
                records = cases.load(name, arguments.data, arguments.peers)
                (file := Path(folder, "case")).write_bytes(
                    pickle.dumps(cases.fitted(kind, *records, seed))
                )
                for tool, cores, names in HEATS + TIME_TRIALS * (seed == arguments.seeds[0]):
                    python = Path(sys.executable) if tool == "mia" else arguments.peers
                    found = heat(python, tool, cores, names, file)
                    rows += [{"case": f"{name}, {kind}", "seed": seed} | row for row in found]
                pd.DataFrame(rows).to_csv(arguments.out, index=False)
    print(standings.report(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
