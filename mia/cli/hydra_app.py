"""The Hydra entry point behind `run.py` and `mia run`."""

import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from mia.cli.config import CONF, SHARED_GROUPS, build, explained, resolve
from mia.errors import ClaimRefutedError, exit_on_error
from mia.report.out_folder import claimed
from mia.report.own_files import RESULTS_WITH_PLOT
from mia.report.plots import PLOT_FILE, roc_picture
from mia.report.results import SHADOWS_FILE
from mia.report.table import print_results
from mia.runtime import progress
from mia.settings import describe

_MAX_NAME = 128  # of a group in W&B


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints its own report and exits with 1
    sys.argv[1:] = _deferring_settings(sys.argv[1:])
    # Hydra 1.3 has a help text that is no string, which argparse refuses from Python 3.14 on.
    with _exit_on_error(), mock.patch.object(ArgumentParser, "_check_help", create=True):
        hydra.main(str(CONF), "config", version_base="1.3")(_job)()


def _deferring_settings(arguments: list[str]) -> list[str]:
    """Let `-m attack=lira,base attack.n_shadows=4` through; each job checks its own keys.

    Hydra first applies the setting to the group's default, which may not have it. An experiment
    may sweep any group.
    """
    sweeps = (re.match(r"(\w+)=(\w+,|glob\(|choice\()", argument) for argument in arguments)
    groups = [sweep[1] for sweep in sweeps if sweep]
    if any(argument.startswith("experiment=") for argument in arguments):
        groups += [folder.name for folder in CONF.iterdir() if folder.name != "hydra"]
    swept = tuple(f"{group}." for group in groups)
    return [f"++{argument}" if argument.startswith(swept) else argument for argument in arguments]


def _job(config: DictConfig) -> None:
    # In a sweep an error goes to the sweeper, which runs the other jobs.
    hydra_config = HydraConfig.get()
    sweep = Path(hydra_config.sweep.dir) if hydra_config.mode is RunMode.MULTIRUN else None
    with nullcontext() if sweep else _exit_on_error():
        _run(config, Path(hydra_config.runtime.output_dir), sweep)


def _run(config: DictConfig, folder: Path, sweep: Path | None) -> None:
    plain = resolve(config)
    inputs = list(_paths_in(plain))
    files = RESULTS_WITH_PLOT.writing(SHADOWS_FILE, bool(plain.get("export_shadows")))
    # SIGTERM is left to Lightning and to the launchers, which save their progress on it.
    with claimed(folder, files, inputs, set_aside=True, handle_signals=False) as out:
        experiment, logger = build(plain)
        results = experiment.run()
        used = {key: value for key, value in plain.items() if key not in SHARED_GROUPS}
        results.summary["config"] = describe(used)
        results.summary["sweep"] = (
            "/".join(sweep.resolve().parts[1:][-2:])[-_MAX_NAME:] if sweep else None
        )
        results.save(out)
        print_results(results)
        (out.drafts / PLOT_FILE).write_bytes(roc_picture(results))
        out.add(PLOT_FILE)
    progress.say(f"Results are in {folder}")
    if logger:
        logger.log(results, folder)
    if results.refutes_claim:
        raise ClaimRefutedError("The canaries refute the claimed epsilon.")


def _paths_in(setting: object) -> Iterator[Path]:
    """Any text in the config may name an input."""
    if isinstance(setting, str):
        yield Path(setting)
    elif isinstance(setting, dict | list):
        for each in setting.values() if isinstance(setting, dict) else setting:
            yield from _paths_in(each)


@contextmanager
def _exit_on_error() -> Iterator[None]:
    with exit_on_error("Interrupted. Finished models are in the cache."), explained():
        yield
