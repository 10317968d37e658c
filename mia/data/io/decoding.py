"""From an image file to RGB pixels, whatever its size, mode or extension."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from mia.errors import InputError

# Pillow knows more, but some of those, such as EPS, are programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")


def is_image(file: Path) -> bool:
    """By its first bytes, not its name."""
    try:
        return file.is_file() and shorter_side(file) > 0
    except InputError:
        return False


def shorter_side(file: Path) -> int:
    with _naming(file), Image.open(file, formats=_FORMATS) as image:
        return min(image.size)


def decode(file: Path, side: int) -> np.ndarray:
    """(side, side, 3): the largest central square, scaled."""
    with _naming(file):
        return _square(file.read_bytes(), side)


def inspect(file: Path) -> int:
    """A 64-bit hash of the file, once it has been decoded to its end."""
    with _naming(file):
        content = file.read_bytes()
        _square(content, 1)
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def _square(content: bytes, side: int) -> np.ndarray:
    image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
    image.draft(None, (side, side))  # a JPEG decodes faster at a half, a quarter or an eighth
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range")
    if image.mode.startswith("I"):  # `convert` would clip 16 bits to white
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    width, height = image.size
    short = min(width, height)
    box = ((width - short) / 2, (height - short) / 2, (width + short) / 2, (height + short) / 2)
    return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC, box))


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damaged files make Pillow's readers raise errors of many kinds
        reason = getattr(error, "strerror", None) or str(error)
        if isinstance(error, UnidentifiedImageError):
            reason = f"it is none of {', '.join(_FORMATS)}"
        raise InputError(f"Cannot read the image {file} ({reason}).") from error
