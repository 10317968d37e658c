"""What the scripts share: the wall time and peak memory of a command, and Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

RUN_PY = [sys.executable, str(Path(__file__).resolve().parent.parent / "run.py")]


def measure(command: Sequence[str], folder: Path | None = None) -> tuple[float, float]:
    """Seconds and GB. The command's output is shown only if it fails."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            output.seek(0)
            sys.exit(output.read())
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in [header, *rows]]
    return "".join([lines[0], "|---" + "|--:" * (len(header) - 1) + "|\n", *lines[1:]])


def tpr_at_one_percent(is_member, scores) -> float:
    """The one scorer, which is none of the tools'."""
    from sklearn.metrics import roc_curve

    fpr, tpr, _ = roc_curve(is_member, scores, drop_intermediate=False)
    return tpr[fpr <= 0.01].max()


def tprs_in(results) -> dict[str, float]:
    """By attack, against the non-members and the calibration records together."""
    return {
        name: tpr_at_one_percent(own["role"] == "member", own["score"])
        for name, own in results.scores.groupby("attack")
    }
