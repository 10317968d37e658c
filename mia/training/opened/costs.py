"""How long it will take to read a network, from a trial on a few records."""

import time
from collections.abc import Callable
from typing import Any

import torch

from mia.data.records import Records
from mia.training.open_network import OpenNetwork
from mia.training.opened.last_stage import LastStage
from mia.training.opened.retraining import epochs_for
from mia.training.opened.tracing import TracedNetwork, layers_of
from mia.training.weights import SKETCH, Costs, Opened, pairing_of

_READING = 2.5  # times the passes: for the factors, the products with the change and the sketches
_STEP = 4.0  # a training step, in forward passes


def costs_of(network: Opened, trial: Records) -> Costs | None:
    """None if no layer can be read."""
    if not isinstance(network, OpenNetwork):
        tracing = _seconds(lambda: [*network.traces(trial, list(network.layers))])
        return Costs(_READING * tracing / len(trial))
    if not (layers := layers_of(network, trial)):
        return None
    traced = TracedNetwork(network, layers, views := trial.modality.views[:2])
    tracing = _READING * _seconds(lambda: [*traced.traces(trial, list(traced.layers))]) / len(trial)
    sizes = (
        pairing_of(added(), layers[n].positions * len(views)) for n, added in traced.layers.items()
    )
    pairing = min(sum(sizes), SKETCH)
    if not (stage := LastStage.of(network, trial)):
        return Costs(tracing, None, pairing)
    inputs = next(iter(network.batches(trial)))
    features, trunk = stage.features(inputs), _seconds(lambda: stage.features(inputs))
    with torch.no_grad(), stage.alone():
        own = _seconds(lambda: stage.forward(features))
    # Two pairs of stand-ins, each of which trains on all records between them.
    passes = 2 * epochs_for(stage) * _STEP + 5 * len(views)
    return Costs(tracing, (len(views) * trunk + passes * own) / len(features), pairing)


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start
