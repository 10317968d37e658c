"""A user's own torch module and datasets."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

from mia import progress
from mia.errors import InputError
from mia.models.neural.devices import seeded

MAX_BYTES = 8 * 10**9
_BATCH, _ITEMS_COMPARED = 256, 16


def predictor(module: torch.nn.Module) -> Callable[[Any], np.ndarray]:
    """A copy in eval mode answers, so the user's keeps its mode and its running statistics."""
    module = copy.deepcopy(module).eval()
    like = next(
        (weight for weight in module.parameters() if weight.is_floating_point()), torch.zeros(1)
    )
    embeds = any(
        isinstance(part, torch.nn.Embedding | torch.nn.EmbeddingBag) for part in module.modules()
    )

    @torch.no_grad()
    def predict(batch: Any) -> np.ndarray:
        inputs = batch if torch.is_tensor(batch) else torch.tensor(np.asarray(batch))
        keeps_integers = embeds and not inputs.is_floating_point()
        outputs = module(inputs.to(like.device, inputs.dtype if keeps_integers else like.dtype))
        return getattr(outputs, "logits", outputs).cpu().double().numpy()

    return predict


def tensors_of(source: Any, name: str) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The inputs and labels of a dataset, or of a loader's dataset, in their order."""
    dataset = source.dataset if isinstance(source, DataLoader) else source
    if not hasattr(dataset, "__len__") or not len(dataset):
        raise InputError(f"The dataset of {name} is empty or has no length. Give one that has.")
    if isinstance(source, DataLoader) and len(source.sampler) != len(dataset):  # type: ignore[arg-type]
        raise InputError(
            f"The loader of {name} samples part of its dataset. Give that part as a Subset."
        )

    def head() -> Any:
        batch = default_collate([dataset[row] for row in range(min(len(dataset), _ITEMS_COMPARED))])
        return batch[0] if isinstance(batch, list | tuple) else batch

    with seeded(0):
        if not torch.is_tensor(first := head()):
            raise InputError(f"The dataset of {name} must give a tensor, or a tensor and a label.")
        if not torch.equal(first.nan_to_num(), head().nan_to_num()):
            raise InputError(
                f"The dataset of {name} gives other tensors each time it is read. Random "
                "augmentation would hide leakage: give members and non-members the evaluation "
                "transform."
            )
        if (size := first[0].nbytes * len(dataset)) > MAX_BYTES:
            raise InputError(
                f"The dataset of {name} takes {size / 1e9:.1f} GB, and the limit is "
                f"{MAX_BYTES / 1e9:g} GB. Give a random Subset."
            )
        batches = []
        with progress.task(f"Reading the {name}", len(dataset)) as advance:
            for batch in DataLoader(dataset, _BATCH):
                batches.append(batch if isinstance(batch, list | tuple) else [batch])
                advance(len(batches[-1][0]))
    inputs, *others = zip(*batches, strict=True)
    if others and not torch.is_tensor(others[0][0]):
        return torch.cat(inputs), np.concatenate(others[0])  # type: ignore[return-value]
    return torch.cat(inputs), torch.cat(others[0]) if others else None
