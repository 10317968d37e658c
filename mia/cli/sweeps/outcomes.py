"""What became of each job. It is kept in files, as a launcher loses it when one process dies."""

import json
import os
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from threadpoolctl import threadpool_limits

from mia.cli.config import explained
from mia.cli.sweeps.shares import Shares
from mia.errors import ClaimRefutedError, MiaError, first_line
from mia.report.results import ERROR_FILE
from mia.runtime import progress
from mia.runtime.cores import usable_cores


@dataclass(frozen=True)
class JobState:
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    folder: str = ""
    message: str = ""
    exit_status: int = 0

    @property
    def has_ended(self) -> bool:
        return self.state in ("done", "failed")


@dataclass(frozen=True)
class JobStates:
    folder: Path

    def __getitem__(self, job: int) -> JobState:
        file = self.folder / f"{job}.json"
        return JobState(**json.loads(file.read_text())) if file.exists() else JobState()

    def __setitem__(self, job: int, outcome: JobState) -> None:
        (partial := self.folder / f"{job}.partial").write_text(json.dumps(asdict(outcome)))
        partial.replace(partial.with_suffix(".json"))

    def fail(self, job: int, message: str, exit_status: int, details: str = "") -> None:
        folder = self[job].folder
        self[job] = JobState("failed", folder, message, exit_status)
        if folder:
            (Path(folder) / ERROR_FILE).write_text(f"{message}\n{details}", "utf-8")


@dataclass(frozen=True)
class Recorded:
    """A job's function, as the launcher sends it to its workers."""

    task: Callable[[DictConfig], object]
    outcomes: JobStates
    shares: Shares | None  # None where a job has the machine, or a scheduler shares it out

    def __call__(self, config: DictConfig) -> None:
        job, folder = HydraConfig.get().job.num, HydraConfig.get().runtime.output_dir
        if self.outcomes[job].has_ended:
            return
        self.outcomes[job] = JobState("running", folder)
        (Path(folder) / ERROR_FILE).unlink(missing_ok=True)
        if self.shares:
            progress.share_terminal(f"job {job}")
            self.shares.take_gpus(self.outcomes.folder)
        # Not every cluster binds a job to its cores.
        granted = usable_cores() if "SLURM_JOB_ID" in os.environ else None
        try:
            with explained(), threadpool_limits(granted):
                self.task(config)
        except ClaimRefutedError as error:
            self.outcomes[job] = JobState("done", folder, str(error), error.exit_status)
            return
        except MiaError as error:
            self.outcomes.fail(job, " ".join(str(error).split()), error.exit_status)
        except Exception as error:
            message = f"{type(error).__name__}: {first_line(error)}"
            self.outcomes.fail(job, message, MiaError.exit_status, traceback.format_exc())
        else:
            self.outcomes[job] = JobState("done", folder)
            return
        progress.say(f"Failed: {self.outcomes[job].message}")
