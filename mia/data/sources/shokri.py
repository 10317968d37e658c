"""Location, Purchase100 and Texas100 (Shokri et al. 2017), read straight from their archives."""

import tarfile
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np

from mia.data.io.archives import DAMAGE
from mia.data.io.download import fetch
from mia.data.records import Records
from mia.errors import InputError, first_line
from mia.runtime import progress
from mia.settings import UserPath, settings

_REPOSITORY = "https://github.com/privacytrustlab/datasets/raw/master"
_ROWS_PER_CHUNK = 2000


@settings
class _BitArchive:
    """A .tgz of comma-separated rows: a label from 1 up, then bits."""

    path: UserPath | None = None  # the archive, if it is not in `data_dir`
    url: str = _REPOSITORY  # the folder to download it from

    name: ClassVar[str]
    archive: ClassVar[str]
    members: ClassVar[tuple[str, ...]]  # side by side they give the rows, labels first
    sha256: ClassVar[str | None] = None

    def load(self, data_dir: Path) -> Records:
        file = self.path or fetch(
            f"{self.url}/{self.archive}", data_dir / self.name / self.archive, self.sha256
        )
        try:
            rows = np.hstack(self._read_members(file))
        except DAMAGE as error:
            reason = first_line(error)
            raise InputError(
                f"Cannot read {file} ({reason}). It should be a whole copy of {self.archive}."
            ) from error
        return Records.from_labels(rows[:, 1:], rows[:, 0])

    def _read_members(self, file: Path) -> list[np.ndarray]:
        found = {}
        with tarfile.open(file) as tar, progress.task(f"Reading {file.name}") as advance:
            for member in tar:
                name = str(PurePosixPath(member.name))
                if name in self.members and (stream := tar.extractfile(member)):
                    chunks = []
                    while lines := list(islice(stream, _ROWS_PER_CHUNK)):
                        chunks.append(_parse(lines))
                        advance(len(lines))
                    found[name] = np.concatenate(chunks)
        if missing := [name for name in self.members if name not in found]:
            raise ValueError(f"it holds no '{missing[0]}'")
        return [found[name] for name in self.members]


def _parse(lines: list[bytes]) -> np.ndarray:
    values = np.loadtxt(lines, dtype=np.float32, delimiter=",", quotechar='"', ndmin=2)
    small = values.astype(np.uint8)  # a quarter of the memory
    return small if np.array_equal(small, values) else values


@settings
class Location(_BitArchive):
    name = "location"
    archive = "dataset_location.tgz"
    members = ("bangkok",)
    sha256 = "927203f85a868f8ee17a0ded1dc61699efe602167beabe34fbf45b4b1de94b33"


@settings
class Purchase100(_BitArchive):
    name = "purchase100"
    archive = "dataset_purchase.tgz"
    members = ("dataset_purchase",)


@settings
class Texas100(_BitArchive):
    name = "texas100"
    archive = "dataset_texas.tgz"
    members = ("texas/100/labels", "texas/100/feats")
