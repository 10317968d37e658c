"""How well a network's base fits records. A true base fits members no better than others."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mia.arrays import Floats
from mia.data.records import Records
from mia.training.open_network import OpenNetwork

_TOO_SMALL_TO_MATCH = 64  # weights, as in a binary head: their likeness to a base could be chance
_TRIAL_RECORDS, _PROBED_RECORDS, _PROBED_FEATURES = 8, 2000, 1024
_RIDGES = np.geomspace(1e-3, 10, 5)  # per record, on standardised features
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)


class BaseFit(NamedTuple):
    scores: Floats  # of the leading records
    is_of_base_alone: bool  # or also of tuned layers, which may have learnt the members themselves


@torch.no_grad()
def fit_of_base(network: OpenNetwork, records: Records) -> BaseFit:
    """It resets the module to its base.

    Small weights stay as they were tuned, but hold next to nothing of single records.
    """
    new = {}
    for name, weight in network.module.named_parameters():
        if name in network.starts:
            weight.copy_(network.starts[name])
        elif weight.ndim > 1 and weight.numel() > _TOO_SMALL_TO_MATCH:
            new[name] = weight
    if new and (probed := _probed(network, new, records.take(slice(_PROBED_RECORDS)))):
        return probed
    return BaseFit(records.task.signal(network.outputs(records), records.labels), not new)


def _probed(network: OpenNetwork, new: dict[str, nn.Parameter], records: Records) -> BaseFit | None:
    """New layers have learnt the members even on a true base, so a fresh head takes their place."""
    of_base, added = (_layers_with(names, network.module) for names in (network.starts, new))
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in of_base | added):  # no hooks
        return None
    trial = next(iter(network.batches(records.take(slice(_TRIAL_RECORDS)))))
    called = list(before := _seen(network, trial, outputs_of=of_base, inputs_of=added - of_base))
    if not (used := [layer for layer in called if layer in of_base]):
        return None
    last, head = used[-1], set(called[called.index(used[-1]) + 1 :])

    tuned = {name: weight.clone() for name, weight in new.items()}
    for weight in new.values():
        weight.zero_()  # which switches off adapters and other side branches
    after = _seen(network, trial, outputs_of=used)
    is_cut_off = any(_varies(before[layer]) and not _varies(after[layer]) for layer in after)
    if is_cut_off:  # the records reach the base only through a new layer
        for name in new:
            if not _layers_with([name], network.module) <= head:
                new[name].copy_(tuned[name])

    batches = [_seen(network, batch, [last], head) for batch in network.batches(records)]
    parts = [_joined([seen.get(layer) for seen in batches]) for layer in called]
    if features := [part for part in parts if len(part) == len(records)]:
        return BaseFit(_left_out_fit(np.hstack(features), records), not is_cut_off)
    for name, weight in new.items():
        weight.copy_(tuned[name])
    return None


def _layers_with(weights: Iterable[str], module: nn.Module) -> set[nn.Module]:
    return {module.get_submodule(name.rpartition(".")[0]) for name in weights}


def _seen(
    network: OpenNetwork,
    batch: Any,
    outputs_of: Iterable[nn.Module],
    inputs_of: Iterable[nn.Module] = (),
) -> dict[nn.Module, Tensor]:
    """In the order of the layers' calls, and averaged over positions."""
    seen: dict[nn.Module, Tensor] = {}
    order: dict[nn.Module, None] = {}

    def keep(layer: nn.Module, values: Iterable[object]) -> None:
        found = next((each for each in values if isinstance(each, Tensor) and each.ndim > 1), None)
        if found is not None:
            found = found if isinstance(layer, _CONVOLUTIONS) else found.movedim(-1, 1)
            means = found[:, :_PROBED_FEATURES, None].float().flatten(2).mean(2)
            seen[layer] = means.nan_to_num(0, 0, 0)  # a normed layer that is off divides by zero

    def keep_input(layer: nn.Module, given: tuple[object, ...], named: dict[str, object]) -> None:
        keep(layer, [*given, *named.values()])

    def keep_output(layer: nn.Module, _: object, output: object) -> None:
        keep(layer, output if isinstance(output, tuple) else [output])

    with ExitStack() as hooks:
        for layer in outputs_of:
            hooks.enter_context(layer.register_forward_hook(keep_output))
        for layer in inputs_of:
            hooks.enter_context(layer.register_forward_pre_hook(keep_input, with_kwargs=True))
        for layer in {*outputs_of, *inputs_of}:
            hooks.enter_context(layer.register_forward_pre_hook(lambda it, _: order.setdefault(it)))
        network.forward(batch)
    return {layer: seen[layer] for layer in order if layer in seen}


def _varies(values: Tensor) -> bool:
    return not torch.allclose(values, values[:1], rtol=1e-4, atol=1e-6)


def _joined(batches: list[Tensor | None]) -> Floats:
    """Empty where a layer sits out a batch, or its width follows the batch's padding."""
    found = [batch for batch in batches if batch is not None]
    if len(found) < len(batches) or len({batch.shape[1] for batch in found}) > 1:
        return np.zeros(0)
    return torch.cat(found).double().cpu().numpy()


def _left_out_fit(features: Floats, records: Records) -> Floats:
    """Minus each record's squared error, under a ridge regression on all the others."""
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import scale

    targets = records.task.targets(records.labels, len(records.classes))
    ridge = RidgeCV(len(records) * _RIDGES, store_cv_results=True).fit(scale(features), targets)
    errors = ridge.cv_results_.reshape(len(records), -1, len(_RIDGES)).sum(axis=1)
    return -errors[:, errors.sum(axis=0).argmin()]
