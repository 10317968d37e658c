"""A user's module with its base, as an attacker who has both files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mia.adapters.base import Feed
from mia.adapters.pytorch.modules import (
    as_tensors,
    copy_for_eval,
    raw_scores,
    tokens_in,
    working_call,
)
from mia.data.records import Records
from mia.errors import InputError, first_line
from mia.runtime.devices import seeded
from mia.runtime.sealing import Sealed
from mia.training.open_network import OpenNetwork, batch_size_for
from mia.training.opened.starts import starts_in

_CELLS_PER_TOKEN = 256


@contextmanager
def opened(given: Any, feed: Feed, base: Any) -> Iterator[OpenNetwork]:
    with torch.inference_mode(False), torch.no_grad(), seeded(0):
        module, trial = copy_for_eval(given), as_tensors(feed.batch_of(feed.trial))
        call = working_call(module, trial)
        first = torch.as_tensor(raw_scores(call(trial)))
    cells = _CELLS_PER_TOKEN * tokens_in(trial) or feed.inputs.width
    size = feed.inputs.batch_size or batch_size_for(cells, first.device)
    task = feed.trial.task
    are_probabilities = task.has_probabilities and first.min() >= 0 and first.max() <= 1

    def batches(records: Records) -> Iterator[Any]:
        for at in range(0, len(records), size):
            yield as_tensors(feed.batch_of(records.take(slice(at, at + size))))

    def forward(inputs: Any) -> Tensor:
        scores = torch.as_tensor(raw_scores(call(inputs))).float()
        scores = scores[:, None] if scores.ndim == 1 else scores
        if not are_probabilities:
            return scores
        is_softmax = task.has_classes and scores.shape[1] > 1
        return scores.clamp(min=1e-35).log() if is_softmax else scores.double().logit(1e-15).float()

    starts = {} if base is None else starts_in(base, module)
    if base is not None and not starts:
        raise InputError(
            "No weight of the base is like one of the model's. Give the model that this one was "
            'tuned from, or base="scratch" if it started from random weights.'
        )
    with OpenNetwork(module, Sealed(batches), forward, starts).in_use() as network:
        yield network


def weights_of(base: Any) -> list[Tensor]:
    """Of a module, a state dict, a file of one, or a published model by its name."""
    if isinstance(base, str | Path):
        try:
            with seeded(0):
                base = _named(str(base))
        except Exception as error:  # those of the hubs' clients have no common base
            raise InputError(
                f"Cannot load the base {base} ({first_line(error)}). Give a module, a state dict "
                "or its file, or the name of a model of timm, torchvision or transformers."
            ) from error
    state = base.state_dict() if isinstance(base, torch.nn.Module) else base
    if not isinstance(state, Mapping):
        raise InputError(f"A {type(base).__name__} is no base. Give a module or its state dict.")
    return [each for each in state.values() if torch.is_tensor(each) and each.ndim > 1]


def _named(name: str) -> Any:
    import timm
    import torchvision

    if (path := Path(name).expanduser()).is_file():
        return timm.models.load_state_dict(str(path), use_ema=False, weights_only=True)
    architecture, _, tag = name.partition(".")
    if tag.isupper() and architecture in torchvision.models.list_models():
        return torchvision.models.get_model(architecture, weights=tag)
    if timm.is_model(name := name.removeprefix("timm/")) and not path.is_dir():
        return timm.create_model(name, pretrained=True)
    from mia.training.language import pretrained

    return pretrained.model_of(name, "AutoModel", False, is_whole=False)
