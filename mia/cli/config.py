"""From a Hydra config to checked objects, with errors that name the key and the fix."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from pydantic import ValidationError

from mia.errors import InputError
from mia.experiment import Experiment
from mia.report.wandb import Logger

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the configs inside the package, a checkout beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

# Groups that count only where another group takes them in by interpolation.
SHARED_GROUPS = ("trainer", "regressor")


def resolve(config: DictConfig) -> dict[str, Any]:
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    plain = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
    assert isinstance(plain, dict)
    return {str(key): value for key, value in plain.items()}


def build(config: Mapping[str, Any]) -> tuple[Experiment, Logger | None]:
    """Check a whole config and make its objects. Nothing is loaded or trained."""
    # The shared groups go first, so that an error in them is named by the key that was typed.
    keys = sorted(config, key=lambda key: key not in SHARED_GROUPS)
    parts = {key: _instantiate(config[key], key) for key in keys}
    for key in (*SHARED_GROUPS, "worker"):
        parts.pop(key, None)
    for key in ("logger", "shadow", "defense", "denoise"):  # `none` and `same` are empty files
        parts[key] = parts.get(key) or None
        if isinstance(parts[key], dict):
            raise InputError(_unknown_key(f"{key}.{next(iter(parts[key]))}"))
    logger = parts.pop("logger")
    if logger is not None and not isinstance(logger, Logger):
        raise InputError("logger has no `_target_` that logs. Choose one, as in logger=wandb.")
    if "attacks" in parts:
        raise InputError("There is no setting 'attacks'. Sweep instead: -m attack=marginal,lira.")
    parts["attacks"] = [parts.pop("attack", None)]
    return _construct(Experiment, parts, ""), logger


def _instantiate(node: Any, key: str) -> Any:
    """Hydra's `instantiate`, with errors that name the key."""
    if not isinstance(node, dict):
        return node
    fields = {name: _instantiate(child, f"{key}.{name}") for name, child in node.items()}
    if "_target_" not in fields:
        return fields
    path = fields.pop("_target_")
    try:
        factory = hydra.utils.get_object(path)
    except (ImportError, ValueError, AttributeError) as error:
        raise InputError(f"{key}._target_={path} cannot be imported. Check its name.") from error
    return _construct(factory, fields, f"{key}.")


def _construct(factory: Callable[..., Any], fields: dict[str, Any], prefix: str) -> Any:
    try:
        return factory(**fields)
    except TypeError as error:  # a user's own class, which is not checked by pydantic
        raise InputError(f"{prefix.rstrip('.')}: {error}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).replace("attacks", "attack") if problem["loc"] else ""
        if problem["type"] == "unexpected_keyword_argument":
            raise InputError(_unknown_key(prefix + name)) from error
        if problem["type"] == "missing":
            raise InputError(f"{prefix}{name} is required. Set it.") from error
        if problem["type"] in ("is_instance_of", "dataclass_type"):
            reason = f"it is no {name}"
            if (CONF / name).is_dir():
                reason += f"; choose one with {name}={'|'.join(_options(name))}"
        else:
            reason = problem["msg"].removeprefix("Value error, ")
            reason = reason[0].lower() + reason[1:]
        raise InputError(f"{prefix}{name}={problem['input']} is not possible: {reason}.") from error


@contextmanager
def explained() -> Iterator[None]:
    """Hydra's and OmegaConf's errors, in the terms of the command line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error)) from error
    except ValueError as error:
        if str(error).startswith("Config group override must be"):
            raise InputError("A group takes the name of an option, as in logger=none.") from error
        raise


def _explain(error: Exception) -> str:
    text = str(error)
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is required. Add {error.full_key}=... to the command."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={choice} is unknown. Choose from {', '.join(error.options)}."
    if unknown := re.match(r"Could not override '(.+?)'", text):
        return _unknown_key(unknown[1])
    return "Bad config: " + text.split("\nSee http")[0].split("\n    full_key")[0]


def _unknown_key(key: str) -> str:
    group, _, name = key.rpartition(".")
    files = sorted((CONF / group).glob("*.yaml")) if group else [CONF / "config.yaml"]
    owners = {file.stem: _keys(file) for file in files}
    message = f"There is no setting '{key}'"
    if group and (takers := [option for option, keys in owners.items() if name in keys]):
        return f"{message} here. It goes with {group}={'|'.join(takers)}."
    known = {known for keys in owners.values() for known in keys}
    if not group:
        known |= {folder.name for folder in CONF.iterdir() if folder.is_dir()}
    if close := difflib.get_close_matches(name, known, n=1):
        return f"{message}. Did you mean '{key.removesuffix(name)}{close[0]}'?"
    return f"{message}. `--help` lists the settings."


def _keys(file: Path) -> list[str]:
    """The keys of an option, with those of the files that it builds on."""
    content = OmegaConf.load(file)
    assert isinstance(content, DictConfig)
    keys = [str(key) for key in content if key != "defaults"]
    for base in content.get("defaults", []):
        if isinstance(base, str) and base != "_self_":
            name = f"{base.removesuffix('@_here_')}.yaml"
            keys += _keys(CONF / name[1:] if name.startswith("/") else file.parent / name)
    return keys


def _options(group: str) -> list[str]:
    return sorted(file.stem for file in (CONF / group).glob("*.yaml"))
