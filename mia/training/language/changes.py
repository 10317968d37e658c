"""What tuning has added to a language model's weights."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

INPUTS, OUTPUTS = "embeddings", "head"
_FROM_ZERO = (True, "gaussian", "eva")  # the ways to start a LoRA adapter with B = 0
_FROM_THE_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga")
_PEFTS_NAMES = re.compile(
    r"^base_model\.(model\.(?=.))?|(token_adapter\.)?base_layer\.|original_module\."
)


class Changes(NamedTuple):
    layers: dict[str, Callable[[], Tensor]]
    matrices: dict[str, Callable[[], Tensor]]
    matrix_of: dict[str, str]  # for INPUTS and OUTPUTS, which may share one
    starts: dict[str, Tensor | None]  # of each weight that has changed, by name; None for zeros

    @property
    def are_known(self) -> bool:
        return bool(self.layers or self.matrices)


def changes_of(module: Any, base: Any, body: Any = None) -> Changes:
    """Empty if the base is unknown or of another architecture, or the adapter is no plain LoRA.

    A classifier's last layers were new, so only its `body` is compared with the base.
    """
    weights = dict(module.named_parameters())
    names = {id(weight): name for name, weight in weights.items()}
    compared = dict((module if body is None else body).named_parameters())
    if base is None:
        inside = {names[id(weight)] for weight in compared.values()}
        starts = {name: start for name, start in _of_adapter(module).items() if name in inside}
    else:
        starts = {names[id(compared[n])]: start for n, start in _of_whole(compared, base).items()}

    def name_of(layer: Any) -> str | None:
        name = names.get(id(getattr(layer, "weight", None)))
        return name if name in starts else None

    ends = {INPUTS: module.get_input_embeddings(), OUTPUTS: module.get_output_embeddings()}
    matrix_of = {use: name for use, layer in ends.items() if (name := name_of(layer))}
    layers: dict[str, Callable[[], Tensor]] = {
        place: partial(_added, layer.weight, starts[name], isinstance(layer, Conv1D))
        for place, layer in module.named_modules()
        if isinstance(layer, nn.Linear | Conv1D)
        and (name := name_of(layer))
        and name not in matrix_of.values()
    }
    matrices: dict[str, Callable[[], Tensor]] = {
        n: partial(_added_to_rows, weights[n], starts[n]) for n in matrix_of.values()
    }
    return Changes(layers, matrices, matrix_of, starts)


def _of_whole(weights: dict[str, Any], base: Any) -> dict[str, Tensor | None]:
    before = dict(base.named_parameters(remove_duplicate=False))
    if any(
        name not in before or before[name].shape[1:] != w.shape[1:] for name, w in weights.items()
    ):
        return {}
    return {
        name: before[name].detach()
        for name, weight in weights.items()
        if weight.is_floating_point() and not _are_alike(weight, before[name])
    }


def _are_alike(weight: Tensor, start: Tensor) -> bool:
    """But for the precision in which either was saved."""
    n = min(len(weight), len(start)) if weight.ndim else None
    weight, start = (
        w.detach().to(weight.device).reshape(-1, *w.shape[1:])[:n] for w in (weight, start)
    )
    kinds = torch.float32, torch.float16, torch.bfloat16
    return any(torch.equal(weight.to(kind), start.to(kind)) for kind in kinds)


def _of_adapter(module: Any) -> dict[str, Tensor | None]:
    configs = getattr(module, "peft_config", {}).values()
    if not all(getattr(each, "init_lora_weights", None) in _FROM_ZERO for each in configs):
        return {}
    weights = dict(module.named_parameters(remove_duplicate=False))
    starts: dict[str, Tensor | None] = {}
    for name, weight in weights.items():
        owner, is_copy, rest = name.partition(".modules_to_save.")
        if ".lora_B." in name and weight.any():
            starts[name] = None
        elif is_copy:  # trained whole, beside the original
            starts[name] = weights[f"{owner}.original_module.{rest.partition('.')[2]}"].detach()
    return starts


def holds_its_base(module: Any) -> bool:
    """Whether it is its base again once its adapter is off. Some ways to start one alter that."""
    return all(
        not str(getattr(each, "init_lora_weights", "")).startswith(_FROM_THE_BASE)
        and getattr(each, "bias", "none") == "none"
        for each in module.peft_config.values()
    )


def lies_under(base: Any, module: Any) -> bool:
    """Whether those are the weights beneath the module's adapter."""
    own = {
        _PEFTS_NAMES.sub("", name): weight
        for name, weight in module.named_parameters(remove_duplicate=False)
    }
    return all(
        name in own and own[name].shape[1:] == weight.shape[1:] and _are_alike(own[name], weight)
        for name, weight in base.named_parameters()
    )


def start_of(weight: Tensor, start: Tensor | None) -> Tensor:
    """In the shape of the weight, whose rows for added tokens count as unchanged."""
    if start is None:
        return torch.zeros_like(weight)
    start = start.to(weight)
    if start.shape == weight.shape:
        return start
    return torch.cat([start[: len(weight)], weight.detach()[len(start) :]])


def _added(weight: Tensor, start: Tensor | None, is_transposed: bool) -> Tensor:
    added = weight.detach().float() - start_of(weight, start).float()
    return added.T if is_transposed else added


def _added_to_rows(weight: Tensor, start: Tensor | None) -> Tensor:
    """Without the part along each row's start, by which weight decay moves unused rows too."""
    added, along = _added(weight, start, False), start_of(weight, start).float()
    along = nn.functional.normalize(along)
    return added.addcmul_(along, torch.linalg.vecdot(added, along)[:, None], value=-1)
