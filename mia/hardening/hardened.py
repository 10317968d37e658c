"""What hardening found, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mia.analysis.verdict import level_of
from mia.report import own_files, plots
from mia.report.out_folder import OutFolder, claimed
from mia.report.results import Results
from mia.report.spreadsheet import inert


@dataclass(frozen=True, eq=False)
class Hardened:
    """The outcome of `mia.harden`.

    Attributes:
        nearest: The model that passed or, if none did, the one that came nearest.
        results: Its audit, on non-members that the search never used.
        trials: One row for each setting tried, with its `utility` and its estimated `tpr`.
        settings: Those of `nearest`.
    """

    nearest: Any
    results: Results
    trials: pd.DataFrame
    settings: dict[str, Any]

    @property
    def passed(self) -> bool:
        return self.results.summary["gate"]["outcome"] == "passed"

    @property
    def model(self) -> Any:
        """The most useful model that passed the gate, or None."""
        return self.nearest if self.passed else None

    def __str__(self) -> str:
        own = self.results.summary["hardening"]
        return f"{own['message']} {self.results.summary['gate']['message']}\n\n    {own['code']}"

    def __repr__(self) -> str:
        return f"<Hardened: {self.results.summary['hardening']['message']}>"

    def plot(self) -> Any:
        """Utility against leakage, as a Matplotlib figure."""
        summary = self.results.summary
        return plots.trials_figure(
            summary["hardening"], level_of(summary), summary["gate"]["max_tpr"]
        )

    def save(self, folder: str | Path | OutFolder) -> None:
        """The audit's files, the trials and the plot. The model is yours to save."""
        if not isinstance(folder, OutFolder):
            with claimed(Path(folder), own_files.HARDENED) as held:
                return self.save(held)
        words = self.trials.select_dtypes(exclude=["number", "bool"])
        table = self.trials.assign(
            **{name: inert(own.dropna().map(str)) for name, own in words.items()}
        )
        table.to_csv(folder.drafts / "trials.csv", index=False)
        plots.save_figure(self.plot(), folder.drafts / "tradeoff")
        self.results.save(folder)
