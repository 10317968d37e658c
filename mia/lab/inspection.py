"""Read every image once before any training: is it whole, and what is its content?"""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from mia.arrays import Ints
from mia.data.io import decoding
from mia.data.modalities.images import ImageFiles
from mia.data.records import Records, digest
from mia.errors import InputError
from mia.lab.cache import Cache, Save
from mia.runtime import progress
from mia.runtime.cores import usable_cores

_FILES_PER_ENTRY = 4096
_FILES_NAMED = 10
_HASHES = "hashes.npy"


def inspected(cache: Cache, records: Records) -> Records:
    """The records with their files' hashes.

    Those are cached by class, so that after a bad file is removed only its class is read again.
    """
    images = records.features
    assert isinstance(images, ImageFiles)
    order = np.lexsort([images.names, records.labels])
    by_class = np.split(order, np.flatnonzero(np.diff(records.labels[order])) + 1)
    hashes = np.empty(len(records), np.int64)
    problems: list[str] = []
    with progress.task("Checking the images", len(records)) as advance:
        for members in by_class:
            for rows in np.split(members, range(_FILES_PER_ENTRY, len(members), _FILES_PER_ENTRY)):
                try:
                    hashes[rows] = _hashes(cache, images[rows])
                except _UnreadableError as error:
                    problems += error.args
                advance(len(rows))
    if problems:
        more = len(problems) - _FILES_NAMED
        problems[_FILES_NAMED:] = [f"The same goes for {more:,} more."] if more > 0 else []
        raise InputError(f"{' '.join(problems)} Replace or remove such files.")
    return dataclasses.replace(records, features=dataclasses.replace(images, inspected=hashes))


class _UnreadableError(Exception):
    """With one message per file."""


def _hashes(cache: Cache, images: ImageFiles) -> Ints:
    def compute() -> Save:
        with ThreadPoolExecutor(usable_cores()) as pool:
            found = list(pool.map(_inspect, images.files))
        if problems := [each for each in found if isinstance(each, str)]:
            raise _UnreadableError(*problems)
        return lambda folder: np.save(folder / _HASHES, np.array(found, np.int64))

    root, names = os.fsencode(images.root.absolute()), images.names.tolist()
    stamps = np.array([_stamp(root + b"/" + name) for name in names], np.int64)
    entry = cache.get("images", {"files": digest(root, names, stamps)}, compute)
    return np.load(entry.folder / _HASHES)


def _inspect(file: Path) -> int | str:
    try:
        return decoding.inspect(file)
    except InputError as error:
        return str(error)


def _stamp(file: bytes) -> tuple[int, int, int]:
    """Copying tools can keep a file's size and modification time, but not its change time."""
    try:
        status = os.stat(file)  # noqa: PTH116  (a Path for each of a million files is slow)
    except OSError:
        return -1, -1, -1  # reading it will say why
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
