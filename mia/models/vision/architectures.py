"""The networks. Like timm's, each has `forward_features`, `forward_head` and `get_classifier`."""

from itertools import pairwise

import torch
from timm.models import resnet as timm_resnet
from torch import Tensor, nn
from torch.nn import functional

_RESNET_BLOCKS = {10: (1, 1, 1, 1), 18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def resnet(depth: int, n_classes: int, small_stem: bool) -> nn.Module:
    """Its weights have torchvision's names, so a user's own load as they are."""
    block = timm_resnet.Bottleneck if depth == 50 else timm_resnet.BasicBlock
    network = timm_resnet.ResNet(block, _RESNET_BLOCKS[depth], n_classes, zero_init_last=False)  # type: ignore[arg-type]
    if small_stem:
        network.conv1, network.maxpool = _conv(3, 64), nn.Identity()  # type: ignore[assignment]
    return network


class _Pooled(nn.Module):
    """Convolutions, the mean over the image, one linear layer."""

    def __init__(self, layers: list[nn.Module], width: int, n_classes: int) -> None:
        super().__init__()
        self.features, self.fc = nn.Sequential(*layers), nn.Linear(width, n_classes)

    def get_classifier(self) -> nn.Module:
        return self.fc

    def forward_features(self, images: Tensor) -> Tensor:
        return self.features(images)

    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features.mean((2, 3)))

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))


class WideResNet(_Pooled):
    def __init__(self, width: int, n_classes: int) -> None:
        layers: list[nn.Module] = [_conv(3, 16)]
        widths = [16, 16 * width, 32 * width, 64 * width]
        for (before, after), stride in zip(pairwise(widths), (1, 2, 2), strict=True):
            layers.append(_PreActivated(before, after, stride))
            layers += [_PreActivated(after, after, 1) for _ in range(3)]
        layers += [nn.BatchNorm2d(widths[-1]), nn.ReLU(inplace=True)]
        super().__init__(layers, widths[-1], n_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")


class _PreActivated(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(before)
        self.residual = nn.Sequential(
            _conv(before, after, stride),
            nn.BatchNorm2d(after),
            nn.ReLU(inplace=True),
            _conv(after, after),
        )
        self.projection = (
            nn.Conv2d(before, after, 1, stride, bias=False) if before != after else None
        )

    def forward(self, inputs: Tensor) -> Tensor:
        activated = self.norm(inputs).relu_()
        shortcut = self.projection(activated) if self.projection else inputs
        return shortcut + self.residual(activated)


class Cnn32(_Pooled):
    """The plain network of the LiRA paper's code. Its classifier is a convolution."""

    def __init__(self, pools: int, n_classes: int) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, 32, 3, padding=1), nn.LeakyReLU(inplace=True)]
        for width in (32 << stage for stage in range(pools)):
            layers += [nn.Conv2d(width, width, 3, padding=1), nn.LeakyReLU(inplace=True)]
            # Pooling first gives the same values, for a quarter of the activations.
            layers += [nn.Conv2d(width, 2 * width, 3, padding=1), nn.MaxPool2d(2), nn.LeakyReLU()]
        super().__init__(layers, 32 << pools, n_classes)
        self.fc = nn.Conv2d(32 << pools, n_classes, 3, padding=1)  # type: ignore[assignment]
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.xavier_normal_(module.weight)
                nn.init.zeros_(module.get_parameter("bias"))

    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features).mean((2, 3))


class HistologyCnn(_Pooled):
    """Three convolutions and two dense layers."""

    def __init__(self, size: int, n_classes: int) -> None:
        layers: list[nn.Module] = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(inplace=True)]
        for _ in range(2):
            layers += [nn.Conv2d(32, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
        layers += [nn.Flatten(), nn.Linear(32 * (size // 4) ** 2, 512), nn.ReLU()]
        super().__init__(layers, 512, n_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.get_parameter("bias"))

    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features)


class FastNet(_Pooled):
    """After Jordan's airbench (arXiv:2404.00498): whitened patches, then three short stages."""

    _PATCH = 2
    _LOGIT_SCALE = 1 / 8  # the maximum over the image is far from unit scale

    def __init__(self, width: int, n_classes: int) -> None:
        n_filters = 2 * 3 * self._PATCH**2  # each direction with both signs
        layers: list[nn.Module] = [nn.GELU()]
        for before, after in pairwise([n_filters, width, 4 * width, 4 * width]):
            layers += [_conv(before, after), nn.MaxPool2d(2), *_norm_and_gelu(after)]
            layers += [_conv(after, after), *_norm_and_gelu(after)]
        super().__init__(layers, 4 * width, n_classes)
        self.whitener = nn.Buffer(torch.zeros(n_filters, 3, self._PATCH, self._PATCH))

    def fit_whitener(self, images: Tensor) -> None:
        """On the network's own training images only, or others would leak into it."""
        patches = functional.unfold(images, self._PATCH, stride=self._PATCH).mT.flatten(0, 1)
        variances, directions = torch.linalg.eigh(patches.double().T.cov(correction=0))
        filters = (directions / (variances + 5e-4).sqrt()).T.reshape(-1, *self.whitener.shape[1:])
        self.whitener.copy_(torch.cat([filters, -filters]))

    def forward_features(self, images: Tensor) -> Tensor:
        return self.features(functional.conv2d(images, self.whitener))

    def forward_head(self, features: Tensor) -> Tensor:
        return self.fc(features.amax((2, 3))) * self._LOGIT_SCALE


def _conv(before: int, after: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, 3, stride, padding=1, bias=False)


def _norm_and_gelu(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width, momentum=0.3), nn.GELU()]
