"""The American Community Survey tasks of folktables (Ding et al. 2021)."""

import zipfile
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from mia.data.io.archives import DAMAGE
from mia.data.io.download import fetch
from mia.data.records import Records
from mia.data.sources.table import Table
from mia.errors import InputError
from mia.settings import UserPath, settings

_TASKS = {task.lower(): task for task in ("Income", "PublicCoverage", "TravelTime", "Mobility")}
_FILTER_COLUMNS = {"AGEP", "ESR", "PINCP", "PWGTP", "WKHP"}


@settings
class Acs:
    """The 1-year person survey. Every column is a number, as in the quantile attack's paper."""

    task: str = "Income"
    state: str = "NY"  # or US, for all the states and Puerto Rico
    year: Annotated[int, Field(ge=2014, le=2018)] = 2018  # later years lack the tasks' RELP
    path: UserPath | None = None  # a prepared table with the label last; replaces the above
    url: str = "https://www2.census.gov/programs-surveys/acs/data/pums"

    def __post_init__(self) -> None:
        if self._task_key not in _TASKS:
            raise InputError(
                f"dataset.task={self.task} is unknown. Choose from {', '.join(_TASKS.values())}."
            )

    @property
    def _task_key(self) -> str:
        return self.task.lower().replace("_", "").removeprefix("acs")

    def load(self, data_dir: Path) -> Records:
        if self.path:
            return Table(path=self.path).load(data_dir)
        import folktables

        state = self.state.upper()
        if state not in ("US", *folktables.state_list):
            raise InputError(f"dataset.state={self.state} is unknown. Use a code like NY, or US.")
        problem = getattr(folktables, f"ACS{_TASKS[self._task_key]}")
        # One state at a time and only the task's columns: the survey has nearly 300.
        features, labels, _ = zip(
            *(
                problem.df_to_pandas(self._survey(data_dir / "acs", code, problem))
                for code in (folktables.state_list if state == "US" else [state])
            ),
            strict=True,
        )
        return Records.from_labels(
            pd.concat(features, ignore_index=True).astype("float64"),
            pd.concat(labels)[problem.target].to_numpy(int),
        )

    def _survey(self, folder: Path, state: str, problem: Any) -> pd.DataFrame:
        # Not folktables' downloader, which leaves a partial file that it later takes for whole.
        name = f"csv_p{state.lower()}.zip"
        file = fetch(f"{self.url}/{self.year}/1-Year/{name}", folder / str(self.year) / name)
        needed = sorted({*problem.features, problem.target, *_FILTER_COLUMNS})
        try:
            with zipfile.ZipFile(file) as archive:
                tables = [member for member in archive.namelist() if member.endswith(".csv")]
                parts = [
                    pd.read_csv(archive.open(table), usecols=needed, skipinitialspace=True)
                    for table in tables
                ]
            return pd.concat(parts, ignore_index=True)
        except DAMAGE as error:
            raise InputError(
                f"Cannot read {file} as the Census Bureau's {name} ({error}). Delete it to "
                "download it again."
            ) from error
