"""timm's networks by name, and weights from a file."""

import difflib
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import Tensor, nn

from mia.errors import InputError, first_line
from mia.training.images.preprocessing import Preprocessing

_USUAL_KEY = re.compile(r"(model|module|net|network)(_state|_state_dict|_weights)?|weights")


def preprocessing_of(name: str, size: int | None) -> Preprocessing:
    config = _config(name)
    return Preprocessing(size or config.input_size[-1], config.crop_pct, config.mean, config.std)


def create(name: str, size: int, n_classes: int | None, pretrained: bool) -> Any:
    """With `n_classes` None it keeps timm's classifier, and with 0 it has none."""
    fixed = {"img_size": size} if _config(name).fixed_input_size else {}
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return timm.create_model(name, pretrained, num_classes=n_classes, **fixed)  # type: ignore[arg-type]
    except Exception as error:  # those of the hub's client have no common base
        if not pretrained:
            raise
        raise InputError(
            f"Cannot get the pretrained weights of {name} ({first_line(error)}). Connect to "
            "huggingface.co, or name a copy of its model.safetensors in the setting `weights`."
        ) from error


def read_weights(file: Path) -> dict[str, Tensor]:
    try:
        content = timm.models.load_state_dict(str(file), use_ema=False, weights_only=True)
        # timm itself looks only under `state_dict` and `model`.
        found = {key: value for key, value in content.items() if _are_weights(value)}
        if not found and not _are_weights(content):
            raise TypeError
    except Exception as error:  # a damaged file can raise nearly any
        raise InputError(
            f"{file} is no state dict. A pickled model is not loaded, as that runs code: "
            "save it with torch.save(model.state_dict(), ...) or as safetensors."
        ) from error
    if not found:
        return content
    keys = [key for key in found if _USUAL_KEY.fullmatch(key)] or list(found)
    if len(keys) > 1:
        raise InputError(
            f"{file} has weights under both '{keys[0]}' and '{keys[1]}'. Save those of the model "
            "to audit alone, with torch.save(model.state_dict(), ...)."
        )
    return timm.models.clean_state_dict(found[keys[0]])


def _are_weights(content: Any) -> bool:
    values = content.values() if isinstance(content, dict) else []
    return bool(values) and all(isinstance(value, Tensor) for value in values)


def assign(network: nn.Module, weights: dict[str, Tensor], file: Path, *, whole: bool) -> None:
    """All of the network's weights must be in the file. Unless `whole`, the file may hold more."""
    own = network.state_dict()
    if not own.keys() & weights.keys():  # as in a LightningModule's checkpoint
        weights = {name.partition(".")[2]: tensor for name, tensor in weights.items()}
    needed = [name for name in own if not name.endswith("num_batches_tracked")]
    problems = [f"it lacks {name}" for name in needed if name not in weights]
    problems += [
        f"its {name} is {tuple(weights[name].shape)}, not {tuple(own[name].shape)}"
        for name in needed
        if name in weights and weights[name].shape != own[name].shape
    ]
    problems += [f"the network has no {name}" for name in weights if whole and name not in own]
    if problems:
        raise InputError(
            f"{file} does not fit the network: {problems[0]}. Check the architecture, and that "
            "the dataset has the model's classes."
        )
    network.load_state_dict(weights, strict=False)


def columns_of(network: Any, classes: Sequence[str]) -> list[int]:
    """Where each class is among the outputs of a published classifier."""
    subset = infer_imagenet_subset(network)
    names = ImageNetInfo(subset).label_names() if subset else []
    columns = {name: column for column, name in enumerate(names)}
    if unknown := [name for name in classes if name not in columns]:
        raise InputError(
            f"The published classifier has no class '{unknown[0]}'. The class folders "
            "must have ImageNet's names, such as n01440764."
        )
    return [columns[name] for name in classes]


def _config(name: str) -> Any:
    # Only names of timm's own: `hf-hub:` and `local-dir:` name weights that may change.
    try:
        if timm.is_model(name) and (config := timm.models.get_pretrained_cfg(name)):
            return config
    except RuntimeError:  # an unknown tag
        pass
    close = difflib.get_close_matches(name, timm.list_models() + timm.list_pretrained(), n=1)
    hint = f"Did you mean '{close[0]}'?" if close else "timm.list_models() names them."
    raise InputError(f"timm has no model '{name}'. {hint}")
