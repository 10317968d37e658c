"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), from the archive or the folder that it unpacks to."""

import io
import pickle
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import numpy as np

from mia.data.io.download import download
from mia.data.records import Collection
from mia.errors import InputError, first_line
from mia.settings import UserPath, settings


@settings
class _Cifar:
    path: UserPath | None = None  # the archive or a folder, if they are not in `data_dir`
    url: str = "https://www.cs.toronto.edu/~kriz"

    name: ClassVar[str]
    archive: ClassVar[str]
    md5: ClassVar[str]
    folder: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  # the training batches, the test batch, the class names
    keys: ClassVar[tuple[str, str]]  # of the labels and of their names

    def load(self, data_dir: Path) -> Collection:
        source = self._source(self.path or data_dir / self.name)
        try:
            *batches, meta = map(_unpickle, self._contents(source))
            parts = [
                (batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), batch[self.keys[0]])
                for batch in batches
            ]
            classes = [_text(name) for name in meta[self.keys[1]]]
            return Collection.of(parts[:-1], parts[-1], classes)
        except Exception as error:  # a damaged pickle can raise nearly any
            reason = first_line(error)
            raise InputError(
                f"Cannot read {source} ({reason}). It should be {self.archive}, whole or unpacked."
            ) from error

    def _source(self, place: Path) -> Path:
        for folder in (place / self.folder, place):
            if (folder / self.files[0]).is_file():
                return folder
        if self.path is None:
            return download(f"{self.url}/{self.archive}", place / self.archive, f"md5:{self.md5}")
        return place / self.archive if place.is_dir() else place

    def _contents(self, source: Path) -> list[bytes]:
        if source.is_dir():
            return [(source / name).read_bytes() for name in self.files]
        found = {}
        with tarfile.open(source) as tar:
            for member in tar:
                name = PurePosixPath(member.name).name
                if name in self.files and (stream := tar.extractfile(member)):
                    found[name] = stream.read()
        if missing := [name for name in self.files if name not in found]:
            raise ValueError(f"it holds no '{missing[0]}'")
        return [found[name] for name in self.files]


class _ArraysOnly(pickle.Unpickler):
    """The official files are pickles. This builds plain arrays from them and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) == ("numpy", "dtype"):
            return lambda code, *_: _byte_type(code)
        if f"{module}.{name}" in (
            "numpy.ndarray",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.numeric._frombuffer",
            "_codecs.encode",
        ):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it would run {module}.{name}")


def _byte_type(code: str) -> np.dtype:
    if np.dtype(code).kind not in "iu":
        raise pickle.UnpicklingError("it holds an array of something other than integers")
    return np.dtype(code, copy=True)


def _unpickle(content: bytes) -> dict[str, Any]:
    loaded = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()
    return {_text(key): value for key, value in loaded.items()}


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


@settings
class Cifar10(_Cifar):
    name = "cifar10"
    archive = "cifar-10-python.tar.gz"
    md5 = "c58f30108f718f92721af3b95e74349a"
    folder = "cifar-10-batches-py"
    files = (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch", "batches.meta")
    keys = ("labels", "label_names")


@settings
class Cifar100(_Cifar):
    name = "cifar100"
    archive = "cifar-100-python.tar.gz"
    md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    folder = "cifar-100-python"
    files = ("train", "test", "meta")
    keys = ("fine_labels", "fine_label_names")
