"""How well a network's base fits records. A true base fits members no better than others."""

from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from mia.arrays import Floats
from mia.data.records import Records
from mia.training.open_network import OpenNetwork

_TOO_SMALL_TO_MATCH = 64  # weights, as in a binary head: their likeness to a base could be chance
_PROBED_RECORDS, _PROBED_FEATURES = 2000, 1024
_RIDGES = np.geomspace(1e-3, 10, 5)  # per record, on standardised features


@torch.no_grad()
def fit_of_base(network: OpenNetwork, records: Records) -> Floats:
    """A score for each of the leading records, or none. It resets the module to its base.

    Small weights stay as they were tuned, but hold next to nothing of single records.
    """
    if not network.starts:
        return np.zeros(0)
    new = []
    for name, weight in network.module.named_parameters():
        if name in network.starts:
            weight.copy_(network.starts[name])
        elif weight.ndim > 1 and weight.numel() > _TOO_SMALL_TO_MATCH:
            new.append(name)
    if not new:
        return records.task.signal(network.outputs(records), records.labels)
    # A new head has learnt the members even on a true base, so a fresh one takes its place.
    records = records.take(slice(_PROBED_RECORDS))
    features = _reaching_first_of(new, network, records)
    return _left_out_fit(features, records) if len(features) == len(records) else np.zeros(0)


def _reaching_first_of(weights: list[str], network: OpenNetwork, records: Records) -> Floats:
    """The inputs of the first layer that has one of these weights, averaged over positions."""
    seen: list[tuple[nn.Module, tuple[object, ...]]] = []
    found: list[Tensor] = []
    modules = dict(network.module.named_modules())
    with ExitStack() as hooks:
        for layer in {modules[name.rpartition(".")[0]] for name in weights}:
            if isinstance(layer, torch.jit.ScriptModule):  # which takes no hooks
                return np.zeros(0)
            hooks.enter_context(layer.register_forward_pre_hook(lambda *call: seen.append(call)))
        for batch in network.batches(records):
            seen.clear()
            network.forward(batch)
            match seen:
                case [(layer, (Tensor() as inputs, *_)), *_] if inputs.ndim > 1:
                    inputs = inputs.movedim(-1, 1) if isinstance(layer, nn.Linear) else inputs
                    found.append(inputs[:, :_PROBED_FEATURES, None].float().flatten(2).mean(2))
                case _:
                    return np.zeros(0)
    if len({part.shape[1] for part in found}) > 1:  # tokens, padded batch by batch
        return np.zeros(0)
    return np.nan_to_num(torch.cat(found).double().cpu().numpy())


def _left_out_fit(features: Floats, records: Records) -> Floats:
    """Minus each record's squared error, under a ridge regression on all the others."""
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import scale

    targets = records.task.targets(records.labels, len(records.classes))
    ridge = RidgeCV(len(records) * _RIDGES, store_cv_results=True).fit(scale(features), targets)
    errors = ridge.cv_results_.reshape(len(records), -1, len(_RIDGES)).sum(axis=1)
    return -errors[:, errors.sum(axis=0).argmin()]
