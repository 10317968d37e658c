"""The jobs of a sweep: every combination, with a setting only where its option has it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cache

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig

from mia.errors import InputError

Job = tuple[str, ...]  # its overrides

MAX_JOBS = 100_000


def jobs_of(loader: ConfigLoader, config: DictConfig, typed: Sequence[str]) -> list[Job]:
    """In Hydra's order. `attack=marginal,lira attack.n_shadows=2,4` gives three jobs."""
    sweeper, groups = config.hydra.sweeper, config.hydra.runtime.choices
    parser = OverridesParser.create(config_loader=loader)

    def axes_of(arguments: Sequence[str]) -> dict[str, list[str]]:
        overrides = parser.parse_overrides(list(arguments))
        return {each.get_key_element().lstrip("+"): _values(each) for each in overrides}

    @cache
    def options(choices: Job) -> DictConfig:
        return loader.load_sweep_config(config, list(choices))

    def takes(job: Mapping[str, str], key: str) -> bool:
        group, _, name = key.partition(".")
        if not name or group not in groups:
            return True
        deciding = (group, "experiment") if group in job else groups  # composing is slow
        option = options(tuple(job[each] for each in job if each in deciding)).get(group) or {}
        return name.partition(".")[0] in list(option)

    typed_axes = axes_of(typed)
    chosen = typed_axes.get("experiment", [])
    if len(chosen) > 1 and any(options((each,)).hydra.sweeper.params for each in chosen):
        raise InputError("An experiment that is a sweep cannot be swept. Run one at a time.")
    axes = axes_of([f"{key}={value}" for key, value in sweeper.params.items()]) | typed_axes
    if math.prod(map(len, axes.values())) > MAX_JOBS:
        raise InputError(f"This sweep has over {MAX_JOBS:,} combinations. Split it up.")
    grid = [dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values())]
    for condition, arguments in sweeper.also.items():
        further = {key: own[0] for key, own in axes_of(arguments).items() if key not in typed_axes}
        grid = [job | further if condition in job.values() else job for job in grid]
    # A typed key that no option has is an addition, or a typo that the jobs must name.
    forced = {key for key in typed_axes if not any(takes(job, key) for job in grid)}
    jobs = (tuple(job[key] for key in job if key in forced or takes(job, key)) for job in grid)
    return list(dict.fromkeys(jobs))


def _values(override: Override) -> list[str]:
    key = override.get_key_element()
    if override.is_delete():
        return [str(override.input_line)]
    if not override.is_sweep_override():
        return [f"{key}={override.get_value_element_as_str()}"]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} has no end of values. List them, or use range.")
    if values := [f"{key}={value}" for value in override.sweep_string_iterator()]:
        return values
    raise InputError(f"{override.input_line} has no values. Give at least one.")
