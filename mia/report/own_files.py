"""The files that each command writes, and how to tell them from others of the same name.

They are known by their content, since earlier releases left no list of what they wrote.
"""

import dataclasses
import hashlib
import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

Test = Callable[[Path], bool]

_HEAD_BYTES = 4096
MODEL_FILES = {
    suffix: f"hardened{suffix}" for suffix in (".skops", ".cbm", ".pkl", ".pickle", ".joblib")
}


@dataclass(frozen=True)
class FileSet:
    # Written in this order and removed in reverse. A test may look at the files before its own.
    tests: Mapping[str, Test]
    main: str  # without this file, the others are what a killed writer left
    optional: tuple[str, ...] = ()  # not written by this command, so no obstacle if another's

    def own(self, folder: Path) -> list[Path]:
        """Those of the files in the folder that mia wrote."""
        return [folder / name for name, test in self.tests.items() if _is(test, folder / name)]

    def writing(self, name: str, is_written: bool = True) -> "FileSet":
        """For a command that writes this optional file, so that another's is refused in time."""
        optional = tuple(each for each in self.optional if each != name or not is_written)
        return dataclasses.replace(self, optional=optional)

    def present(self, folder: Path) -> list[Path]:
        files = (folder / name for name in self.tests)
        return [file for file in files if file.is_symlink() or file.exists()]


def _is(test: Test, file: Path) -> bool:
    try:
        return file.is_file() and not file.is_symlink() and test(file)
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        zipfile.BadZipFile,
    ):
        return False


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def _summary(file: Path) -> bool:
    summary = json.loads(file.read_bytes())
    return {"format", "config", "versions", "records", "attacks"} <= summary.keys()


def _scores(file: Path) -> bool:
    from pyarrow import ArrowException, parquet

    try:
        return parquet.read_schema(file).names[:4] == ["record", "role", "attack", "score"]
    except ArrowException:
        return False


def _shadows(file: Path) -> bool:
    with zipfile.ZipFile(file) as archive:
        return archive.namelist()[:4] == ["record.npy", "role.npy", "label.npy", "classes.npy"]


def _curves(file: Path) -> bool:
    """An empty `{}` could be anyone's, so the files beside it count too."""
    curves = (curve for model in json.loads(file.read_bytes()).values() for curve in model.values())
    return all(isinstance(curve, list) for curve in curves) and (
        _is(_summary, file.with_name("results.json"))
        or _is(_scores, file.with_name("scores.parquet"))
    )


def _page(title: str) -> Test:
    return lambda file: f"<title>{title}".encode() in _head(file)


def _plot(file: Path) -> bool:
    if file.suffix == ".pdf":
        return b"/Creator (mia)" in file.read_bytes()
    return b"Software\0Matplotlib" in _head(file)


def _roc_plot(file: Path) -> bool:
    """Only `run.py` draws one, and only its config has a single `attack`."""
    summary = file.with_name("results.json")
    if _is(_summary, summary):
        is_of_run = "attack" in json.loads(summary.read_bytes())["config"]
    else:  # someone has removed it
        is_of_run = _is(_scores, file.with_name("scores.parquet")) and (
            file.with_name(".hydra").is_dir()
        )
    return is_of_run and _plot(file)


def _job_error(file: Path) -> bool:
    job = file.absolute().parent
    return (job / ".hydra").is_dir() and (job.parent / "multirun.yaml").is_file()


def _decisions(file: Path) -> bool:
    header = _head(file).splitlines()[0]
    return header in (b"record,score,p_value,member", b"record,id,score,p_value,member")


def _trials(file: Path) -> bool:
    return _head(file).startswith(b"trial,utility,tpr,gate,")


def _trials_plot(file: Path) -> bool:
    return _plot(file) and _is(_trials, file.with_name("trials.csv"))


def _hardened_model(file: Path) -> bool:
    """The very one that the results beside it are of."""
    summary = json.loads(file.with_name("results.json").read_bytes())
    return "hardening" in summary and summary["subject"]["hash"] == hash_of(file)


def hash_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


_comparison_page = _page("Membership attacks compared<")


def _comparison_plot(file: Path) -> bool:
    return _plot(file) and _is(_comparison_page, file.with_name("comparison.html"))


_RESULTS: dict[str, Test] = {
    "scores.parquet": _scores,
    "shadows.npz": _shadows,
    "curves.json": _curves,
    "results.json": _summary,
    "report.html": _page("Membership audit: "),
    "exposed.html": _page("Most exposed members"),
    "roc.png": _roc_plot,
    "error.txt": _job_error,
}
RESULTS = FileSet(_RESULTS, "results.json", optional=("shadows.npz", "roc.png", "error.txt"))
RESULTS_WITH_PLOT = FileSet(_RESULTS, "results.json", optional=("shadows.npz", "error.txt"))
HARDENED = FileSet(
    {
        "trials.csv": _trials,
        **dict.fromkeys(["tradeoff.png", "tradeoff.pdf"], _trials_plot),
        **dict.fromkeys(MODEL_FILES.values(), _hardened_model),
        **_RESULTS,
    },
    "results.json",
    optional=(*RESULTS.optional, *MODEL_FILES.values()),
)
DECISIONS = FileSet({"decisions.csv": _decisions}, "decisions.csv")
COMPARISON = FileSet(
    {
        "comparison.html": _comparison_page,
        "comparison.md": lambda file: b"\nSeeds per cell: " in file.read_bytes(),
        "comparison.tex": lambda file: b"\n% Seeds per cell: " in file.read_bytes(),
        "comparison_pairs.csv": lambda file: _head(file).startswith(b"dataset,setting,attack,"),
        "comparison.csv": lambda file: _head(file).startswith(b"dataset,setting,attack,"),
        **{
            f"comparison_{name}.{suffix}": _comparison_plot
            for name in ("roc", "power", "budget", "tradeoff")
            for suffix in ("png", "pdf")
        },
    },
    "comparison.html",
)
