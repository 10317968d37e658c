"""Fashion-MNIST (Xiao et al. 2017), from its four IDX files."""

import gzip
from pathlib import Path

import numpy as np

from mia.data.io.archives import DAMAGE
from mia.data.io.download import download
from mia.data.records import Collection
from mia.errors import InputError
from mia.settings import UserPath, settings

_MD5 = {
    "train-images-idx3-ubyte": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte": "25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte": "bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte": "bb300cfdad3c16e7a12a480ee83cd310",
}
_CLASSES = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
    "Ankle boot",
)  # fmt: skip


@settings
class FashionMnist:
    path: UserPath | None = None  # holds the four files, if they are not in `data_dir`
    url: str = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"

    def load(self, data_dir: Path) -> Collection:
        folder = self.path or data_dir / "fashion_mnist"
        train, train_labels, test, test_labels = (_read(self._file(folder, n)) for n in _MD5)
        return Collection.of(
            [(train[..., None], train_labels)], (test[..., None], test_labels), _CLASSES
        )

    def _file(self, folder: Path, name: str) -> Path:
        for place in (folder, folder / "FashionMNIST" / "raw", folder / "raw"):  # as torchvision
            for file in (place / f"{name}.gz", place / name):
                if file.is_file():
                    return file
        if self.path:
            raise InputError(f"There is no file {folder / name}.gz. Check dataset.path.")
        return download(f"{self.url}/{name}.gz", folder / f"{name}.gz", f"md5:{_MD5[name]}")


def _read(file: Path) -> np.ndarray:
    """Four bytes, the last the number of dimensions; the shape; then the values."""
    try:
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
    except (*DAMAGE, IndexError) as error:
        raise InputError(
            f"Cannot read {file} ({error}). Delete it to download it again."
        ) from error
