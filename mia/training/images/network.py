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
from mia.runtime.devices import full_float32, prepare_devices, uses_bfloat16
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


class Querier:
    """One row of outputs per image, in their order. Several devices take the batches in turn."""

    def __init__(
        self,
        network: nn.Module,
        preprocessing: Preprocessing,
        hardware: Hardware,
        devices: Sequence[torch.device] = (),
    ) -> None:
        self._preprocessing, self._hardware = preprocessing, hardware
        self._devices = devices or prepare_devices(hardware)
        self._replicas = [network, *(copy.deepcopy(network) for _ in self._devices[1:])]

    @torch.no_grad()
    @full_float32()
    def __call__(self, images: Images) -> Floats:
        devices, first = self._devices, self._devices[0]
        replicas = [placed(*pair).eval() for pair in zip(self._replicas, devices, strict=True)]
        transforms = [Transform(self._preprocessing, images, device) for device in devices]
        bfloat16 = uses_bfloat16(self._hardware, first)
        size = max(_PIXELS_PER_QUERY[first.type] // self._preprocessing.size**2, 8)
        batches = torch.arange(len(images)).split(size)
        outputs: list[np.ndarray] = []
        running: deque[Tensor] = deque()
        with progress.task("Querying images", len(images), announce=False) as advance:
            feed = Feed(images, transforms[0].side, self._hardware, first)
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
