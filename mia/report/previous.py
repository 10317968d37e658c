"""Earlier results wait in `previous/` until a command has written new ones.

So they are neither lost if it fails, nor taken for its outcome. The caller holds the folder's lock.
"""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mia.report.own_files import DECISIONS, RESULTS, FileSet

MARK = ".mia-previous"  # tells mia's `previous/` from a user's folder of that name


def set_aside(folder: Path, files: FileSet, inputs: Sequence[Path]) -> None:
    """The set is whole in its new place before any file leaves the old one. An input stays."""
    own = files.own(folder)
    if folder / files.main not in own:
        return
    place = next(place for place in _places(folder) if _is_free(place, files, inputs))
    place.mkdir(exist_ok=True)
    (place / MARK).touch()
    for file in reversed(files.own(place)):
        file.unlink()
    for file in own:
        if is_among(file, inputs) or not _linked(file, place / file.name):
            shutil.copy2(file, place / file.name)
    for file in reversed(own):
        if not is_among(file, inputs):
            file.unlink()


def discard(folder: Path, files: FileSet, inputs: Sequence[Path]) -> None:
    """Remove what `set_aside` kept, and nothing else."""
    for place in (mark.parent for mark in folder.glob(f"previous*/{MARK}")):
        own = files.own(place)
        if place.is_symlink() or not is_previous(place) or any(is_among(f, inputs) for f in own):
            continue
        for file in reversed(own):
            file.unlink()
        if not RESULTS.own(place) and not DECISIONS.own(place):
            (place / MARK).unlink()
            with suppress(OSError):  # it holds a user's files
                place.rmdir()


def is_previous(folder: Path) -> bool:
    """Not so once the user has renamed it, to keep it."""
    return bool(re.fullmatch(r"previous(-\d+)?", folder.name)) and (folder / MARK).exists()


def is_among(file: Path, others: Sequence[Path]) -> bool:
    """Under any name, as through a link."""
    for other in others:
        with suppress(OSError, ValueError, RuntimeError):
            if file.samefile(other.expanduser()):
                return True
    return False


def _places(folder: Path) -> Iterator[Path]:
    """The later names serve where the user has a `previous` of their own."""
    yield folder / "previous"
    yield from (folder / f"previous-{number}" for number in itertools.count(2))


def _is_free(place: Path, files: FileSet, inputs: Sequence[Path]) -> bool:
    if not os.path.lexists(place):
        return True
    if place.is_symlink() or not place.is_dir():
        return False
    if not is_previous(place):
        return not RESULTS.present(place) and not DECISIONS.present(place)
    return files.present(place) == [f for f in files.own(place) if not is_among(f, inputs)]


def _linked(file: Path, new: Path) -> bool:
    """A link takes no room, but not every file system has them."""
    try:
        new.hardlink_to(file)
    except OSError:
        return False
    return True
