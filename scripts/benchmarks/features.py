"""Time each feature from start to exit, at a small size, the usual one and ten times that."""

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from scripts.measure import RUN_PY, markdown, measure

MIA, HERE = str(Path(sys.executable).with_name("mia")), Path(__file__).resolve().parent
# In another process: a child's peak memory starts from its parent's.
INPUTS = [sys.executable, str(HERE / "inputs.py")]
ATTACKS = (
    "marginal", "contrast", "correctness", "gaussian", "quantile", "lira", "lira_offline", "rmia",
    "base", "entropy", "classifier", "surrogate", "learned",
)  # fmt: skip
OTHERS = (
    "target=random_forest", "target=mlp", "target.search_trials=10", "groups=[SEX]",
    "defense=top_k", "defense=round", "defense=label_only", "defense=memguard",
    "defense=round denoise=nlm", "target=mlp target.epochs=5 defense=dp_sgd",
    "split=canary", "logger=wandb logger.mode=offline",
)  # fmt: skip
TABLES, MODELS = (2000, 20_000, 200_000), (500, 5000, 50_000)
SAVED, RUNS, ENTRIES = (10**4, 10**5, 10**6), (5, 50, 500), (100, 1000, 10_000)

# What it is, its sizes, the kind of its input, and its command for that input.
Feature = tuple[str, tuple[int, ...], str, Callable[[Path], list[str]]]


def experiment(program: list[str], settings: str) -> Callable[[Path], list[str]]:
    table = ["dataset=table", "dataset.label=PINCP", "cache_dir=cache", "hydra.run.dir=out"]
    return lambda stem: [*program, *table, f"dataset.path={stem}.csv", *settings.split()]


def in_python(call: str) -> Callable[[Path], list[str]]:
    return lambda stem: [*INPUTS, call, str(stem)]


def on_files(text: str) -> Callable[[Path], list[str]]:
    return lambda stem: [MIA, *(word.replace("{}", str(stem)) for word in text.split())]


def features() -> list[Feature]:
    saved = "--member member --label label --probabilities p_* --max-tpr 0.5 --allow-weak"
    audit = "audit {}.parquet --member member --label PINCP --model {}.skops"
    infer = "infer {}1.parquet --nonmembers {}0.parquet --label PINCP --model {}.skops --fpr 0.05"
    runs = {f"attack={name}": f"attack={name}" for name in ATTACKS}
    runs |= {each: f"attack=marginal {each}" for each in OTHERS}
    runs["defense=label_only attack=boundary"] = "defense=label_only attack=boundary"
    return [
        *((f"`{name}`", TABLES, "table", experiment(RUN_PY, runs[name])) for name in runs),
        ("`lira` by `mia run`", TABLES, "table", experiment([MIA, "run"], "attack=lira")),
        ("`lira` by `Experiment`", TABLES, "table", in_python("experiment")),
        ("`mia audit`, saved as CSV", SAVED, "saved", on_files("audit {}.csv " + saved)),
        ("`mia audit`, saved as Parquet", SAVED, "saved", on_files("audit {}.parquet " + saved)),
        ("`mia audit --model`", MODELS, "model", on_files(audit)),
        ("`mia.audit`", MODELS, "model", in_python("audit")),
        ("`mia.audit`, 5 rows a person", MODELS, "model", in_python("audit_people")),
        ("`mia.audit`, 100,000 sparse columns", (130, 1300, 13_000), "words", in_python("audit")),
        ("`mia.audit`, labels only", MODELS, "model", in_python("audit_labels")),
        ("`mia.audit_epsilon`", MODELS, "model", in_python("audit_epsilon")),
        ("`mia infer`", MODELS, "model", on_files(infer)),
        ("`mia.infer`", MODELS, "model", in_python("infer")),
        *(
            feature
            for task in ("regression", "multilabel")
            for feature in (
                (
                    f"`run.py`, {task}",
                    TABLES,
                    task,
                    experiment(RUN_PY, f"dataset.label=y* dataset.task={task}"),
                ),
                (
                    f"`mia audit --model`, {task}",
                    MODELS,
                    task,
                    on_files(audit.replace("PINCP", "y*")),
                ),
                (f"`mia.audit`, {task}", MODELS, task, in_python("audit")),
                (f"`mia infer`, {task}", MODELS, task, on_files(infer.replace("PINCP", "y*"))),
            )
        ),
        ("`mia audit --score`", SAVED, "saved", on_files("audit {}.csv --score p_0")),
        ("`mia.audit_scores`", SAVED, "saved", in_python("audit_scores")),
        ("`mia compare`", RUNS, "runs", on_files("compare {}")),
        ("`mia cache verify`", ENTRIES, "cache", on_files("cache verify --cache-dir {}")),
        ("`mia wandb upload`", (1, 2, 20), "runs", on_files("wandb upload --offline {}")),
    ]


def cell(command: list[str], work: Path) -> str:
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    return "{:.1f} s, {:.2f} GB".format(*measure(command, work))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds acs2018/income_us.parquet")
    parser.add_argument("--only", default="", help="a pattern for the features' names")
    arguments, made = parser.parse_args(), set()
    census = str(arguments.data.resolve() / "acs2018" / "income_us.parquet")
    starts = {
        "`mia --help`": [MIA, "--help"],
        "`import mia`": [sys.executable, "-c", "import mia"],
        "`run.py --help`": [*RUN_PY, "--help"],
        "`run.py`": [*RUN_PY, "cache_dir=../demo"],
        "`run.py` again": [*RUN_PY, "cache_dir=../demo"],
    }
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder, "work")
        print(
            markdown(["Start-up", ""], ([name, cell(line, work)] for name, line in starts.items()))
        )
        print(markdown(["Feature", "Usual size", "Small", "Usual", "Ten times"], []), end="")
        for name, sizes, kind, command in features():
            if re.search(arguments.only, name):
                stems = [Path(folder, f"{kind}{size}_") for size in sizes]
                for stem, size in zip(stems, sizes, strict=True):
                    if stem not in made:
                        measure([*INPUTS, kind, str(stem), str(size), census])
                        made.add(stem)
                cells = [cell(command(stem), work) for stem in stems]
                print(f"| {name} | {sizes[1]:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
