"""The Hydra entry point behind `run.py` and `mia run`."""

import os
import sys
import traceback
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
from mia.errors import InputError, MiaError
from mia.report.roc_plot import PLOT_FILE, save_roc_plot
from mia.report.table import print_results
from mia.settings import describe


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints its own report and exits with 1
    with _exit_on_error():
        hydra.main(str(CONF), "config", version_base="1.3")(_job)()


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
    try:
        yield
    except MiaError as error:
        _fail(str(error), error.exit_status)
    except (HydraException, OmegaConfBaseException) as error:
        _fail(explain(error), InputError.exit_status)
    except OSError as error:
        _fail(str(error), MiaError.exit_status)
    except KeyboardInterrupt:
        _fail("Interrupted. Finished models are in the cache.", MiaError.exit_status)
    except Exception as error:
        if str(error).startswith("Config group override must be"):  # a bare ValueError
            _fail("A group takes the name of an option, as in logger=none.", InputError.exit_status)
        traceback.print_exc()
        sys.exit(MiaError.exit_status)


def _fail(message: str, status: int) -> None:
    print("error:", *message.split(), file=sys.stderr)
    sys.exit(status)
