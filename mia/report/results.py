"""What a run found, and its files."""

import html
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from mia.analysis.canaries import is_refuted
from mia.analysis.summary import Run
from mia.data.io.array_files import read_arrays
from mia.data.io.table_file import read_parquet
from mia.errors import InputError
from mia.report.html import PRIVATE_FILE, REPORT_FILE, render, render_private
from mia.report.measured import Measured
from mia.report.out_folder import OutFolder, claimed
from mia.report.own_files import RESULTS
from mia.report.upgrade import upgrade, upgraded_run

FORMAT = 1

SUMMARY_FILE, SCORES_FILE, CURVES_FILE = "results.json", "scores.parquet", "curves.json"
SHADOWS_FILE = "shadows.npz"
ERROR_FILE = "error.txt"  # of a sweep's job that failed


class Results(Measured):
    """What an audit or an experiment found.

    Attributes:
        summary: All figures, with the keys of results.json.
        scores: One row for each candidate and attack. It says who was a member.
        curves: Each model's losses during training.
        shadows: With `export_shadows`, the arrays of shadows.npz. Otherwise None.

    Example:
        >>> import mia
        >>> mia.audit_scores(range(400, 800), range(400)).save("run")
        >>> Results.load("run").summary["verdict"]["outcome"]
        'leaks'
    """

    @property
    def refutes_claim(self) -> bool:
        """Whether canaries have shown an epsilon above the claimed one."""
        return is_refuted(self.summary)

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds."""
        return json.loads(self._json())

    def to_html(self) -> str:
        """What report.html holds. It names no record, and is meant for sharing."""
        return render(self)

    def to_private_html(self) -> str:
        """What exposed.html holds: the most exposed members, with their records."""
        return render_private(self)

    def _repr_html_(self) -> str:
        """In a frame, so that neither the notebook's styles nor the report's reach the other."""
        frame = 'title="Membership audit" sandbox style="width: 100%; height: 45rem; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<Results: {self.summary['verdict']['message']}>"

    def save(self, folder: str | Path | OutFolder) -> None:
        """Replace all of mia's earlier results there. Another's file of the same name is refused.

        No file is ever half written. Once results.json is there, only the two pages are to come.
        """
        if not isinstance(folder, OutFolder):
            with claimed(Path(folder), RESULTS) as held:
                return self.save(held)
        drafts = folder.drafts
        (drafts / SCORES_FILE).touch(0o600)  # it says who was a member
        self.scores.to_parquet(drafts / SCORES_FILE, index=False, write_page_checksum=True)
        if self.shadows is not None:
            (drafts / SHADOWS_FILE).touch(0o600)
            np.savez(drafts / SHADOWS_FILE, **self.shadows)  # type: ignore[arg-type]
        (drafts / CURVES_FILE).write_text(json.dumps(self.curves))
        (drafts / SUMMARY_FILE).write_text(self._json() + "\n")
        folder.replace()
        (drafts / REPORT_FILE).write_text(self.to_html(), "utf-8")
        folder.add(REPORT_FILE)
        (drafts / PRIVATE_FILE).touch(0o600)
        (drafts / PRIVATE_FILE).write_text(self.to_private_html(), "utf-8")
        folder.add(PRIVATE_FILE)

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Open the results that any release has saved in a folder."""
        folder = Path(folder)
        stored = _stored_summary(folder)
        curves, arrays = folder / CURVES_FILE, folder / SHADOWS_FILE
        with _reading(folder):
            scores = read_parquet(folder / SCORES_FILE)
            losses = json.loads(curves.read_text()) if curves.exists() else {}
            is_exported = stored["config"].get("export_shadows") and arrays.exists()
            return cls(
                upgrade(stored, scores),
                scores,
                losses,
                read_arrays(arrays) if is_exported else None,
            )

    def _json(self) -> str:
        return json.dumps({"format": FORMAT, **self.summary}, indent=2, allow_nan=False)


def read_run(folder: Path) -> Run:
    """Without reading the scores."""
    stored = _stored_summary(folder)
    with _reading(folder):
        return upgraded_run(stored)


def _stored_summary(folder: Path) -> dict[str, Any]:
    with _reading(folder):
        summary = json.loads((folder / SUMMARY_FILE).read_text())
        if summary["format"] != FORMAT:
            raise InputError(
                f"{folder} is in format {summary['format']}, and this release reads "
                f"format {FORMAT}. Upgrade mia."
            )
    return summary


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{folder} holds no whole results: {error}") from error
