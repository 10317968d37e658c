"""Images as a modality: pixels in memory, or files."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mia.arrays import Floats, Ints, Mask
from mia.data.modalities.base import Features, Modality
from mia.data.modalities.distortions import DISTORTIONS, Distortion
from mia.data.modalities.images import VIEWS, ImageFiles, Images, View, are_images, thumbnails
from mia.runtime import progress

_IMAGES_PER_BATCH = 4096  # a network reads them in smaller batches still


class Pixels(Modality):
    name = "images"
    has_pixels = True
    views = VIEWS
    distortions = DISTORTIONS

    def holds(self, features: object) -> bool:
        return are_images(features) and not isinstance(features, ImageFiles)

    def viewed(self, features: Any, view: View | Distortion) -> Features:
        return view.apply(features)

    def batch_size(self, features: Images) -> int:
        return _IMAGES_PER_BATCH

    def embedded(self, features: Images, known: Mask | None = None) -> Floats:
        parts = []
        with progress.task("Making thumbnails", len(features), announce=False) as advance:
            for start in range(0, len(features), _IMAGES_PER_BATCH):
                parts.append(thumbnails(features[start : start + _IMAGES_PER_BATCH]))
                advance(len(parts[-1]))
        return np.concatenate(parts)

    def embedded_width(self, features: Images) -> int:
        return thumbnails(features[:1]).shape[1]


class PixelFiles(Pixels):
    def holds(self, features: object) -> bool:
        return isinstance(features, ImageFiles)

    def joined(self, blocks: Sequence[ImageFiles]) -> ImageFiles:
        return ImageFiles.concatenate(blocks)

    def are_equal(self, first: ImageFiles, second: Any) -> bool:
        is_alike = isinstance(second, ImageFiles) and first.view == second.view
        return is_alike and np.array_equal(first.names, second.names)

    def content(self, features: ImageFiles) -> list[Any]:
        return [features.hashes, features.size, tuple(features.view)]

    def row_hashes(self, features: ImageFiles) -> Ints:
        return features.hashes

    def viewed(self, features: ImageFiles, view: View | Distortion) -> ImageFiles:
        return dataclasses.replace(features, view=view)
