"""Images in one folder per class. Only their names are read here."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from mia.data.io import decoding
from mia.data.modalities.images import ImageFiles
from mia.data.records import Collection
from mia.errors import InputError
from mia.runtime import progress
from mia.settings import ImageSize, UserPath, settings

# A file with one of these names counts as an image even if it cannot be read, so that it is
# reported instead of passed over.
_SUFFIXES = (
    ".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif",
    ".heic", ".heif", ".jxl",
)  # fmt: skip
_TRAIN, _TEST = ("train", "training"), ("val", "valid", "validation", "test", "testing")
_LARGEST_SIZE, _SIZE_SAMPLE = 224, 33


@settings
class ImageFolder:
    path: UserPath  # holds the class folders, or `train` and `test` folders that do
    image_size: ImageSize | None = None  # None: the images' usual shorter side, at most 224

    def load(self, data_dir: Path) -> Collection:
        # A folder of pictures of trains holds no class folders.
        if train := [each for each in subfolders(self.path, _TRAIN) if len(subfolders(each)) > 1]:
            return index(self.path, train, subfolders(self.path, _TEST), self.image_size)
        return index(self.path, [self.path], [], self.image_size)


def subfolders(folder: Path, named: Sequence[str] = ()) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Check dataset.path; unpack an archive.")
    with os.scandir(folder) as entries:
        found = [entry.name for entry in entries if entry.is_dir() and _is_visible(entry.name)]
    return [folder / name for name in sorted(found) if not named or name.lower() in named]


def index(root: Path, train: list[Path], test: list[Path], size: int | None) -> Collection:
    """The images in the class folders of `train`, then those of `test`."""
    training, testing = _by_folder(root, train), _by_folder(root, test)
    classes = sorted({folder.name for folder in training})
    if len(classes) < 2:
        raise InputError(
            f"{train[0]} needs two or more folders of images, one per class, and has "
            f"{len(classes)}. Point dataset.path at the folder that holds them."
        )
    label_of = {name: label for label, name in enumerate(classes)}
    if strangers := [folder for folder in testing if folder.name not in label_of]:
        raise InputError(f"{strangers[0]} is no class of {train[0]}. Rename or move it.")
    found = training | testing
    names = np.concatenate(list(found.values()))
    labels = np.repeat([label_of[folder.name] for folder in found], list(map(len, found.values())))
    return Collection(
        ImageFiles(root, names, size or _usual_size(root, names)),
        labels,
        np.arange(len(names)),
        tuple(classes),
        n_train=sum(map(len, training.values())),
        sets_may_differ=True,
    )


def _by_folder(root: Path, sets: list[Path]) -> dict[Path, np.ndarray]:
    folders = [folder for each in sets for folder in subfolders(each)]
    found = {}
    with progress.task("Listing class folders", len(folders), announce=False) as advance:
        for folder in folders:
            if names := sorted(_images_below(root, folder)):
                found[folder] = np.array(names)
            advance(1)
    return found


def _images_below(root: Path, top: Path) -> Iterable[bytes]:
    for folder, children, files in os.walk(top, onerror=_refuse):
        children[:] = filter(_is_visible, children)
        prefix = f"{Path(folder).relative_to(root).as_posix()}/"
        for name in filter(_is_visible, files):
            if name.lower().endswith(_SUFFIXES) or decoding.is_image(Path(folder, name)):
                yield os.fsencode(prefix + name)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX", "@eaDir"))


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot list {error.filename} ({error.strerror}).") from error


def _usual_size(root: Path, names: np.ndarray) -> int:
    sample = names[np.linspace(0, len(names) - 1, _SIZE_SAMPLE, dtype=int)]
    files = filter(decoding.is_image, (root / os.fsdecode(name) for name in sample))
    sides = [decoding.shorter_side(file) for file in files] or [_LARGEST_SIZE]
    return int(np.clip(np.median(sides), 16, _LARGEST_SIZE))
