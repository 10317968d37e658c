"""Time `mia audit`, `mia infer` and `mia.audit`, from start to exit."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from measure import measure

MIA = str(Path(sys.executable).with_name("mia"))
# In another process: a child's peak memory starts from its parent's.
PREPARE = """
import sys
import numpy as np, pandas as pd, pyarrow, pyarrow.csv, skops.io
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier
folder, rng = sys.argv[1], np.random.default_rng(0)
for rows, classes in [(100_000, 10), (1_000_000, 2), (1_000_000, 10)]:
    member, label = rng.integers(2, size=rows), rng.integers(classes, size=rows)
    logits = rng.normal(size=(rows, classes)) + np.eye(classes)[label] * (2 + member[:, None] / 4)
    table = pd.DataFrame(special.softmax(logits, axis=1).astype("float32")).add_prefix("p_")
    table = table.assign(member=member, label=label)
    table.to_parquet(f"{folder}/{rows}x{classes}.parquet")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table), f"{folder}/{rows}x{classes}.csv")
for rows in (5_000, 50_000):
    table = pd.read_parquet(sys.argv[2]).sample(rows, random_state=0)
    table["member"] = np.arange(rows) < 0.7 * rows
    table.to_parquet(f"{folder}/{rows}.parquet")
    members = table[table["member"]]
    model = HistGradientBoostingClassifier(early_stopping=False)
    skops.io.dump(model.fit(members.iloc[:, :-2], members["PINCP"]), f"{folder}/{rows}.skops")
    table[~table["member"]].to_parquet(f"{folder}/{rows}_known.parquet")
    members.to_parquet(f"{folder}/{rows}_unknown.parquet")
"""
PYTHON_API = """
import sys, pandas as pd, skops.io, mia
table, file = pd.read_parquet(sys.argv[1] + ".parquet"), sys.argv[1] + ".skops"
model = skops.io.load(file, trusted=skops.io.get_untrusted_types(file=file))
others, members = ((part.iloc[:, :-2], part["PINCP"]) for _, part in table.groupby("member"))
mia.audit(model, members, others).save(sys.argv[-1])
"""


def cases(folder: Path) -> dict[str, list[str]]:
    commands = {"`mia --help`": [MIA, "--help"]}
    out = ["--out", str(folder / "out")]
    saved = ["--member", "member", "--label", "label", "--probabilities", "p_*", "--max-tpr", "0.5"]
    for file in sorted(folder.glob("*x*.*")):
        rows, classes = map(int, file.stem.split("x"))
        name = f"{rows:,} saved predictions, {classes} classes, {file.suffix[1:]}"
        commands[name] = [MIA, "audit", str(file), *saved, *out]
    for rows in (5_000, 50_000):
        stem = folder / str(rows)
        model = ["--label", "PINCP", "--model", f"{stem}.skops", *out]
        known = ["--nonmembers", f"{stem}_known.parquet"]
        commands |= {
            f"{rows:,} rows and a model, `mia audit`": [
                MIA,
                "audit",
                f"{stem}.parquet",
                "--member",
                "member",
                *model,
            ],
            f"{rows:,} rows and a model, `mia.audit`": [
                sys.executable,
                "-c",
                PYTHON_API,
                str(stem),
                *out,
            ],
            f"{rows:,} rows and a model, `mia infer`": [
                MIA,
                "infer",
                f"{stem}_unknown.parquet",
                *known,
                *model,
            ],
        }
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds acs2018/income_us.parquet")
    parser.add_argument("--only", default="", help="a part of the runs' names")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Run | Time | Peak memory |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        census = arguments.data / "acs2018" / "income_us.parquet"
        measure([sys.executable, "-c", PREPARE, folder, str(census)])
        for name, command in cases(Path(folder)).items():
            if arguments.only in name:
                runs = [measure(command) for _ in range(arguments.repeats)]
                seconds, memory = map(statistics.median, zip(*runs, strict=True))
                print(f"| {name} | {seconds:.1f} s | {memory:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
