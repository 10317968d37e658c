"""JPEGs of ImageNet's usual size and weight, tiled from small pictures. They serve timings only."""

from pathlib import Path

import numpy as np
from PIL import Image

from mia.data.records import Records
from mia.data.sources.image_folder import ImageFolder

SHAPES = [(375, 500), (375, 500), (333, 500), (500, 375), (500, 333), (400, 500)]
DISTINCT, TILES = 600, 16


def photos(small: Records, folder: Path, n: int) -> Records:
    """Beyond the first few hundred they are links, which are decoded like any other file."""
    rng, files = np.random.default_rng(0), []
    for number in range(n):
        files.append(file := folder / f"class{number % 10}" / f"{number}.jpg")
        file.parent.mkdir(exist_ok=True)
        if number >= DISTINCT:
            file.hardlink_to(files[number % DISTINCT])
            continue
        tiles = small.features[rng.integers(len(small), size=(TILES, TILES))]
        height, width = SHAPES[number % len(SHAPES)]
        mosaic = tiles.swapaxes(1, 2).reshape(32 * TILES, -1, 3)[:height, :width]
        Image.fromarray(mosaic).save(file, quality=95)
    return ImageFolder(path=folder).load(folder)
