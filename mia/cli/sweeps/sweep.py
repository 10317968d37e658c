"""Check a sweep's jobs, launch them all whatever happens to one, and sum up."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from mia.analysis.words import listed
from mia.cli.config import build, explained, resolve
from mia.cli.sweeps.grid import Job, jobs_of
from mia.cli.sweeps.outcomes import JobStates, Recorded
from mia.cli.sweeps.shares import Shares
from mia.errors import ClaimRefutedError, InputError, MiaError, first_line
from mia.experiment import Experiment
from mia.report.comparison.comparison import Comparison
from mia.report.comparison.tables import print_comparison
from mia.runtime import progress
from mia.runtime.cores import usable_cores
from mia.runtime.hardware import Hardware

_DIED = "Its process died, perhaps for lack of memory."
_FAILURES_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class Sweep:
    hydra_context: HydraContext
    task_function: TaskFunction
    config: DictConfig

    def run(self, arguments: Sequence[str]) -> None:
        jobs = jobs_of(self.hydra_context.config_loader, self.config, arguments)
        shares = self._shares(len(jobs), self._checked(jobs))
        folder = Path(self.config.hydra.sweep.dir)
        folder.mkdir(parents=True, exist_ok=True)
        OmegaConf.save(self.config, folder / "multirun.yaml")
        outcomes = JobStates(Path(tempfile.mkdtemp(dir=folder, prefix=".jobs-")).absolute())
        launcher = Plugins.instance().instantiate_launcher(
            self.hydra_context, Recorded(self.task_function, outcomes, shares), self.config
        )
        size = self.config.hydra.sweeper.max_batch_size or len(jobs)
        if shares and self._launcher == "LocalLauncher":  # it starts a whole batch at once
            size = min(size, shares.workers)
        with shares.for_children() if shares else nullcontext():
            for first in range(0, len(jobs), size):
                self._launch(launcher, jobs, range(len(jobs))[first : first + size], outcomes)
        _sum_up(jobs, outcomes, folder)

    @property
    def _launcher(self) -> str:
        return str(self.config.hydra.launcher._target_).rpartition(".")[2]

    def _checked(self, jobs: Sequence[Job]) -> list[tuple[Experiment, Hardware]]:
        """A job with a bad config is named now, and again at the end. It stops no other."""
        built, errors = [], []
        for job in {_without_seed(job): job for job in jobs}.values():
            config = self.hydra_context.config_loader.load_sweep_config(self.config, list(job))
            with open_dict(config):  # a job's settings may name its number
                config.hydra.job.num = config.hydra.job.id = 0
                config.hydra.runtime.output_dir = self.config.hydra.sweep.dir
            HydraConfig.instance().set_config(config)
            try:
                with explained():
                    plain = resolve(config)
                    trainer = {k: v for k, v in plain["trainer"].items() if k != "_target_"}
                    built.append((build(plain)[0], Hardware(**trainer)))
            except InputError as error:
                errors.append(error)
        if not built:
            raise errors[0]
        for message in dict.fromkeys(map(str, errors)):
            progress.say(f"Some jobs will fail: {message}")
        return built

    def _shares(self, n_jobs: int, built: Sequence[tuple[Experiment, Hardware]]) -> Shares | None:
        if self._launcher == "LocalLauncher":
            return Shares.of(n_jobs, built)
        if self._launcher != "JoblibLauncher":
            return None
        options = self.config.hydra.launcher
        if not (wanted := options.n_jobs):
            raise InputError("hydra.launcher.n_jobs=0 runs nothing. Give a count, or -1 for all.")
        shares = Shares.of(min(wanted + (wanted < 0) * (usable_cores() + 1), n_jobs), built)
        if shares.workers < min(wanted, n_jobs):
            progress.say(f"The cores and GPUs allow {shares.workers} jobs at once, not {wanted}.")
        with read_write(options):
            options.n_jobs, options.batch_size = shares.workers, "1"
        return shares if shares.workers > 1 else None

    def _launch(
        self, launcher: Launcher, jobs: Sequence[Job], batch: range, outcomes: JobStates
    ) -> None:
        def survives(numbers: range) -> bool:
            try:
                launcher.launch([list(jobs[number]) for number in numbers], numbers.start)
            except BrokenExecutor:  # joblib stops all its workers when one dies
                return False
            except RuntimeError as error:
                if not type(error).__module__.startswith("submitit"):
                    raise
                # Hydra's launcher stops waiting at the first job that left no result.
                logs = Path(self.config.hydra.launcher.submitit_folder).parent
                raise MiaError(
                    f"A job was refused or died ({first_line(error)}). Any others go on; the logs "
                    f"are in {logs}. The same command then does what is missing."
                ) from error
            return True

        while not survives(batch):
            logging.disable(logging.INFO)  # the launcher has listed the jobs once
            if not (suspects := [job for job in batch if outcomes[job].state == "running"]):
                raise MiaError("A worker died outside any job. Try a lower hydra.launcher.n_jobs.")
            progress.say("A worker died. The jobs that were running go on one at a time.")
            for job in suspects:
                if not survives(range(job, job + 1)):
                    outcomes.fail(job, _DIED, MiaError.exit_status)
            if not (left := [job for job in batch if not outcomes[job].has_ended]):
                return
            batch = range(left[0], batch.stop)


def _without_seed(job: Job) -> Job:
    return tuple(each for each in job if not each.startswith(("seed=", "worker=")))


def _sum_up(jobs: Sequence[Job], outcomes: JobStates, folder: Path) -> None:
    ended = [outcomes[number] for number in range(len(jobs))]
    shutil.rmtree(outcomes.folder, ignore_errors=True)
    if done := [Path(outcome.folder) for outcome in ended if outcome.state == "done"]:
        print_comparison(Comparison.of(done))
        progress.say(f"For plots and other formats: mia compare {folder}")
    if not (failed := [(n, outcome) for n, outcome in enumerate(ended) if outcome.state != "done"]):
        if refuted := [str(n) for n, outcome in enumerate(ended) if outcome.exit_status]:
            raise ClaimRefutedError(
                f"The canaries refute the claimed epsilon in job {listed(refuted)}."
            )
        return
    common = set.intersection(*map(set, jobs))
    for number, outcome in failed[:_FAILURES_NAMED]:
        own = " ".join(each.lstrip("+") for each in jobs[number] if each not in common)
        progress.say(f"Job {number} ({own}) failed: {outcome.message or _DIED}")
    is_input = all(outcome.exit_status == InputError.exit_status for _, outcome in failed)
    raise (InputError if is_input else MiaError)(
        f"{len(failed)} of {len(jobs)} jobs failed; see error.txt in their folders under {folder}. "
        "The same command again trains only what is missing."
    )
