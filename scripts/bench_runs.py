"""Time whole runs through each interface, from an empty cache and again from a full one."""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from measure import RUN_PY, measure

MIA_RUN = [str(Path(sys.executable).with_name("mia")), "run"]
PYTHON_API = """
import sys
from mia.attacks.surrogate import Surrogate
from mia.data.digits import Digits
from mia.experiment import Experiment
from mia.models.mlp import Mlp
cache, folder = (argument.partition("=")[2] for argument in sys.argv[1:])
attack = Surrogate()
Experiment(dataset=Digits(), target=Mlp(), attacks=[attack], cache_dir=cache).run().save(folder)
"""
# In another process: a child's peak memory starts from its parent's.
PREPARE = """
import sys, pandas
table = pandas.read_parquet(sys.argv[1])
table.to_csv(sys.argv[2] + "/all.csv", index=False)
table.sample(frac=0.1, random_state=0).to_parquet(sys.argv[2] + "/tenth.parquet")
"""


def cases(data: Path, scratch: Path) -> dict[str, list[str]]:
    us = data / "acs2018" / "income_us.parquet"
    measure([sys.executable, "-c", PREPARE, str(us), str(scratch)])
    commands = {
        "Default, `run.py`": RUN_PY,
        "Default, `mia run`": MIA_RUN,
        "Default, Python API": [sys.executable, "-c", PYTHON_API],
        "Location, `lira`": [*RUN_PY, "dataset=location", f"data_dir={data}", "attack=lira"],
    }
    for attack in ("surrogate", "learned", "gaussian", "quantile", "lira"):
        for size, file in (("66,580", scratch / "tenth.parquet"), ("665,800", us)):
            overrides = ["dataset=acs", f"dataset.path={file}", "target=catboost"]
            commands[f"US Income, {size} rows, `{attack}`"] = [
                *RUN_PY,
                *overrides,
                f"attack={attack}",
            ]
    csv = ["dataset=table", f"dataset.path={scratch / 'all.csv'}", "dataset.label=PINCP"]
    commands["US Income as CSV, 665,800 rows, `gaussian`"] = [*MIA_RUN, *csv, "attack=gaussian"]
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds location/ and acs2018/income_us.parquet")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="a pattern for the runs' names")
    arguments = parser.parse_args()
    print("| Run | First | Repeated | Peak memory |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, command in cases(arguments.data, Path(scratch)).items():
            if not re.search(arguments.only, name):
                continue
            rows = []
            for _ in range(arguments.repeats):
                with tempfile.TemporaryDirectory() as folder:
                    whole = [*command, f"cache_dir={folder}", f"hydra.run.dir={folder}"]
                    rows.append((*measure(whole), measure(whole)[0]))
            first, memory, repeated = map(statistics.median, zip(*rows, strict=True))
            print(f"| {name} | {first:.1f} s | {repeated:.1f} s | {memory:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
