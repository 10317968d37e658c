"""What a run found, and its files."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from mia.errors import InputError
from mia.stats.roc import Roc

FORMAT = 1

SUMMARY_FILE, SCORES_FILE, CURVES_FILE = "results.json", "scores.parquet", "curves.json"


@dataclass(frozen=True, eq=False)
class Results:
    summary: dict[str, Any]
    scores: pd.DataFrame  # record, role, attack, score, p_value
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # by model, then loss

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds."""
        return json.loads(self._json())

    def roc(self, attack: str) -> Roc:
        rows = self.scores[self.scores["attack"] == attack]
        members, nonmembers = (
            rows.loc[rows["role"] == role, "score"].to_numpy() for role in ("member", "nonmember")
        )
        return Roc.of(members, nonmembers)

    def save(self, folder: str | Path) -> None:
        """No file is ever half written, and results.json arrives last."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as name:
            scratch = Path(name)
            self.scores.to_parquet(scratch / SCORES_FILE, index=False)
            (scratch / SCORES_FILE).chmod(0o600)  # it says who was a member
            (scratch / CURVES_FILE).write_text(json.dumps(self.curves))
            (scratch / SUMMARY_FILE).write_text(self._json() + "\n")
            for file in (SCORES_FILE, CURVES_FILE, SUMMARY_FILE):
                (scratch / file).replace(folder / file)

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        folder = Path(folder)
        try:
            summary = json.loads((folder / SUMMARY_FILE).read_text())
            if summary["format"] != FORMAT:
                raise InputError(
                    f"{folder} is in format {summary['format']}, and this release reads "
                    f"format {FORMAT}. Upgrade mia."
                )
            curves = folder / CURVES_FILE
            return cls(
                summary,
                pd.read_parquet(folder / SCORES_FILE),
                json.loads(curves.read_text()) if curves.exists() else {},
            )
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{folder} holds no whole results: {error}") from error

    def _json(self) -> str:
        return json.dumps({"format": FORMAT} | self.summary, indent=2, allow_nan=False)
