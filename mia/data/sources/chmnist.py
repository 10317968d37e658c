"""CH-MNIST: colorectal histology tiles (Kather et al. 2016), in grey at 64 pixels."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np

from mia.data.io.archives import DAMAGE
from mia.data.io.download import download
from mia.data.modalities.images import ImageFiles
from mia.data.records import Records
from mia.data.sources.image_folder import index, subfolders
from mia.errors import InputError
from mia.settings import UserPath, settings

_FOLDER, _MD5 = "Kather_texture_2016_image_tiles_5000", "md5:0ddbebfc56344752028fda72602aaade"
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@settings
class ChMnist:
    path: UserPath | None = None  # the archive or its folder, if they are not in `data_dir`
    url: str = "https://zenodo.org/records/53169/files"

    def load(self, data_dir: Path) -> Records:
        source, archive = self.path or data_dir / "chmnist" / _FOLDER, f"{_FOLDER}.zip"
        if source.is_dir():
            return _read(source)
        if self.path is None:
            source = download(f"{self.url}/{archive}", source.with_name(archive), _MD5)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                with zipfile.ZipFile(source) as packed:
                    packed.extractall(scratch)  # it drops the parts of a name that lead outside
            except DAMAGE as error:
                raise InputError(
                    f"Cannot read {source} ({error}). It should be {archive}."
                ) from error
            return _read(Path(scratch))


def _read(folder: Path) -> Records:
    while len(inner := subfolders(folder)) == 1:
        [folder] = inner
    tiles = index(folder, [folder], [], size=64)
    assert isinstance(tiles.features, ImageFiles)
    grey = (tiles.features.pixels() @ _LUMA).round().astype(np.uint8)
    return Records(grey[..., None], tiles.labels, tiles.ids, tiles.classes)
