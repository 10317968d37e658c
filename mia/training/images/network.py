"""A network with its preprocessing: running it, querying it, storing it."""

import copy
import json
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mia.arrays import Floats
from mia.data.modalities.images import Images
from mia.runtime import progress
from mia.runtime.devices import uses_bfloat16
from mia.runtime.hardware import Hardware
from mia.training.images.feed import Feed
from mia.training.images.inputs import Transform
from mia.training.images.preprocessing import Preprocessing

_PIXELS_PER_QUERY = {"cpu": 1 << 18, "cuda": 1 << 22}
_WEIGHTS, _SETTINGS = "weights.safetensors", "network.json"


def forward(network: Any, images: Tensor, bfloat16: bool) -> Tensor:
    """The head runs in float32: bfloat16 would round logits to three digits, and tie the scores."""
    with torch.autocast(images.device.type, torch.bfloat16, enabled=bfloat16):
        features = network.forward_features(images)
    if isinstance(features, Tensor):
        return network.forward_head(features.float())
    return network.forward_head([branch.float() for branch in features])


def placed(network: nn.Module, device: torch.device) -> nn.Module:
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@torch.no_grad()
def query(
    network: nn.Module,
    preprocessing: Preprocessing,
    images: Images,
    hardware: Hardware,
    devices: Sequence[torch.device],
) -> Floats:
    """One row per image, in their order. Several devices take the batches in turn."""
    first, *others = devices
    placed(network, first).eval()
    replicas = [network, *(placed(copy.deepcopy(network), device) for device in others)]
    transforms = [Transform(preprocessing, images, device) for device in devices]
    bfloat16 = uses_bfloat16(hardware, first)
    size = max(_PIXELS_PER_QUERY[first.type] // preprocessing.size**2, 8)
    batches = torch.arange(len(images)).split(size)
    outputs: list[np.ndarray] = []
    running: deque[Tensor] = deque()
    with progress.task("Querying images", len(images), announce=False) as advance:
        feed = Feed(images, transforms[0].side, hardware, first)
        for number, pixels in enumerate(feed.batches(batches)):
            turn = number % len(devices)
            inputs = transforms[turn].plain(pixels.to(devices[turn], non_blocking=True))
            running.append(forward(replicas[turn], inputs, bfloat16))
            if len(running) > len(devices):  # waiting any earlier would leave a device idle
                outputs.append(running.popleft().cpu().numpy())
            advance(len(pixels))
    return np.concatenate(outputs + [last.cpu().numpy() for last in running])


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in network.state_dict().items()
    }


def save(folder: Path, network: nn.Module, preprocessing: Preprocessing, **settings: Any) -> None:
    save_file(weights_of(network), folder / _WEIGHTS)
    (folder / _SETTINGS).write_text(json.dumps({"preprocessing": asdict(preprocessing)} | settings))


def load(folder: Path) -> tuple[dict[str, Tensor], Preprocessing, dict[str, Any]]:
    settings = json.loads((folder / _SETTINGS).read_text())
    return load_file(folder / _WEIGHTS), Preprocessing(**settings.pop("preprocessing")), settings
