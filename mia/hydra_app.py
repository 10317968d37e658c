"""The Hydra entry point behind `run.py` and `mia run`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from mia import progress
from mia.config import CONF, SHARED_GROUPS, build, explain, resolve
from mia.errors import InputError, exit_on_error
from mia.report.plots import PLOT_FILE, save_roc_plot
from mia.report.table import print_results
from mia.settings import describe


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints its own report and exits with 1
    sys.argv[1:] = _deferring_swept_groups(sys.argv[1:])
    with _exit_on_error():
        hydra.main(str(CONF), "config", version_base="1.3")(_job)()


def _deferring_swept_groups(arguments: list[str]) -> list[str]:
    """Let `-m attack=lira,base attack.n_shadows=4` through; each job checks its own keys.

    Hydra first applies the setting to the group's default, which may not have it.
    """
    sweeps = (re.match(r"(\w+)=(\w+,|glob\(|choice\()", argument) for argument in arguments)
    swept = tuple(f"{sweep[1]}." for sweep in sweeps if sweep)
    return [f"++{argument}" if argument.startswith(swept) else argument for argument in arguments]


def _job(config: DictConfig) -> None:
    # In a sweep an error goes to Hydra, which runs the other jobs and names the one that failed.
    in_sweep = HydraConfig.get().mode is RunMode.MULTIRUN
    with nullcontext() if in_sweep else _exit_on_error():
        _run(config)


def _run(config: DictConfig) -> None:
    plain = resolve(config)
    experiment, logger = build(plain)
    results = experiment.run()
    used = {key: value for key, value in plain.items() if key not in SHARED_GROUPS}
    results.summary["config"] = describe(used)
    folder = Path(HydraConfig.get().runtime.output_dir)
    results.save(folder)
    print_results(results)
    save_roc_plot(results, folder / PLOT_FILE)
    progress.say(f"Results are in {folder}")
    if logger:
        logger.log(results, folder)


@contextmanager
def _exit_on_error() -> Iterator[None]:
    with exit_on_error("Interrupted. Finished models are in the cache."):
        try:
            yield
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(explain(error)) from error
        except ValueError as error:
            if str(error).startswith("Config group override must be"):
                raise InputError(
                    "A group takes the name of an option, as in logger=none."
                ) from error
            raise
