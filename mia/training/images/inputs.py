"""From bytes to a network's input, a batch at a time, on the device."""

import torch
from torch import Tensor
from torch.nn import functional

from mia.data.modalities.images import SMALL, ImageFiles, Images, own_size
from mia.training.images.preprocessing import Preprocessing
from mia.training.schedules import Augmentation

_USUAL_CROP = 224 / 256


class Transform:
    """A preprocessing as it applies to one set of images on one device."""

    def __init__(self, preprocessing: Preprocessing, images: Images, device: torch.device) -> None:
        self.size = size = preprocessing.size
        self.side = own_size(images)  # to decode files at
        self.margin = 0  # pixels of that side that the network does not see
        if isinstance(images, ImageFiles):
            crop = preprocessing.crop or (1 if min(size, self.side) <= SMALL else _USUAL_CROP)
            # A small image is enlarged on the device, which is cheaper than sending it there large.
            if crop < 1 or self.side > min(size, SMALL):
                self.side = int(size / crop + 1e-6)
                self.margin = self.side - size
        mean, std = (
            torch.tensor(v, device=device) for v in (preprocessing.mean, preprocessing.std)
        )
        self._scale, self._offset = 1 / (255 * std), -mean / std

    def plain(self, pixels: Tensor) -> Tensor:
        """(batch, height, width, channels) in uint8 to (batch, 3, size, size), channels last."""
        if self.margin:
            centre = slice(self.margin // 2, self.margin // 2 + self.size)
            pixels = pixels[:, centre, centre]
        return self._normalised(pixels)

    def augmented(self, pixels: Tensor, draws: Tensor, augmentation: Augmentation) -> Tensor:
        """`draws` is (batch, 3), uniform in [0, 1): for the two shifts and the mirror."""
        n, height, width, _ = pixels.shape
        # With a margin the window moves inside the image; without, it moves over the edge.
        pad = 0 if self.margin else round(augmentation.shift * min(height, width) / 32)
        starts = (draws[:, :2] * (self.margin + 2 * pad + 1)).long() - pad
        ys = starts[:, :1] + torch.arange(height - self.margin, device=pixels.device)
        xs = starts[:, 1:] + torch.arange(width - self.margin, device=pixels.device)
        xs = torch.where(draws[:, 2:] < 0.5, xs.flip(1), xs)
        inner_ys, inner_xs = _reflected(ys, height), _reflected(xs, width)
        first_rows = torch.arange(n, device=pixels.device)[:, None] * height
        flat = ((first_rows + inner_ys) * width)[:, :, None] + inner_xs[:, None]
        window = pixels.flatten(0, 2).index_select(0, flat.flatten()).unflatten(0, flat.shape)
        if pad and not augmentation.reflect:
            window = window * ((ys == inner_ys)[:, :, None] & (xs == inner_xs)[:, None])[..., None]
        return self._normalised(window)

    def _normalised(self, pixels: Tensor) -> Tensor:
        # Broadcasting turns grey into three channels.
        images = torch.addcmul(self._offset, pixels.float(), self._scale).permute(0, 3, 1, 2)
        if images.shape[2:] != (self.size, self.size):
            shrinks = max(images.shape[2:]) > self.size
            images = functional.interpolate(images, self.size, mode="bilinear", antialias=shrinks)
        return images.contiguous(memory_format=torch.channels_last)


def _reflected(positions: Tensor, length: int) -> Tensor:
    return length - 1 - (length - 1 - positions.abs()).abs()
