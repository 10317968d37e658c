"""torchvision's classifiers by name, with the weights that it publishes."""

import difflib
from typing import Any

import torch
from torch import Tensor, nn
from torchvision import models

from mia.errors import InputError
from mia.training.images.preprocessing import Preprocessing

# Their extra classifiers train by another loss, and their published weights rescale the input.
_WITH_SIDE_OUTPUTS = ("googlenet", "inception_v3")


class _Whole(nn.Module):
    """A torchvision network has no separate head, so its last layer is found and run in float32."""

    def __init__(self, network: nn.Module, num_classes: int) -> None:
        super().__init__()
        self.network, self.num_classes = network, num_classes
        self.get_classifier().register_forward_hook(_again_in_float32)

    def get_classifier(self) -> nn.Module:
        return self.network.get_submodule(_last_layer(self.network))

    def forward_features(self, images: Tensor) -> Tensor:
        return self.network(images)

    def forward_head(self, features: Tensor) -> Tensor:
        return features

    forward = forward_features


def as_published(network: nn.Module) -> nn.Module:
    """The module whose weights have the names that a user's file has."""
    return network.network if isinstance(network, _Whole) else network


def preprocessing_of(name: str, size: int | None) -> Preprocessing:
    own = _weights(name).transforms()
    [crop], [side] = own.crop_size, own.resize_size
    return Preprocessing(size or crop, crop / side, tuple(own.mean), tuple(own.std))


def create(name: str, size: int, n_classes: int | None, pretrained: bool) -> nn.Module:
    """With `n_classes` None it keeps the published classifier."""
    weights, architecture = _weights(name), name.partition(".")[0]
    options: dict[str, Any] = {"num_classes": n_classes or len(weights.meta["categories"])}
    if architecture.startswith(("vit", "maxvit")):
        own_size = preprocessing_of(name, None).size
        if size != own_size and (pretrained or architecture.startswith("maxvit")):
            raise InputError(f"{name} takes images of {own_size} pixels. Remove image_size.")
        options |= {"image_size": size} if architecture.startswith("vit") else {}
    network = models.get_model(architecture, **options)
    if pretrained:
        published, last = _downloaded(architecture, weights), f"{_last_layer(network)}."
        kept = {key: value for key, value in network.state_dict().items() if key.startswith(last)}
        network.load_state_dict(published | kept if n_classes else published)
    return _Whole(network, options["num_classes"])


def _downloaded(architecture: str, weights: Any) -> dict[str, Tensor]:
    try:  # torchvision checks the file's hash, and torch runs no code from it
        return models.get_model(architecture, weights=weights).state_dict()
    except OSError as error:
        raise InputError(
            f"Cannot get {weights.url} ({error}). Connect to that host, or put a copy of the file "
            f"in {torch.hub.get_dir()}/checkpoints."
        ) from error


def _weights(name: str) -> Any:
    architecture, _, tag = name.partition(".")
    if architecture in _WITH_SIDE_OUTPUTS:
        raise InputError(f"{architecture} has side outputs. Give the module to mia.audit instead.")
    if architecture not in (known := models.list_models(models)):
        close = difflib.get_close_matches(architecture.lower(), known, n=1)
        hint = f"Did you mean '{close[0]}'?" if close else "list_models() names them."
        raise InputError(f"torchvision has no classifier '{architecture}'. {hint}")
    tags = models.get_model_weights(architecture).__members__
    if (tag := tag.upper() or "DEFAULT") not in tags:
        raise InputError(f"{architecture} has no weights {tag}. Choose from {', '.join(tags)}.")
    return tags[tag]


def _last_layer(network: nn.Module) -> str:
    layers = network.named_modules()
    return [name for name, layer in layers if isinstance(layer, nn.Linear | nn.Conv2d)][-1]


def _again_in_float32(layer: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> Tensor:
    if outputs.dtype == torch.float32:
        return outputs
    with torch.autocast(outputs.device.type, enabled=False):
        return layer.forward(inputs[0].float())
