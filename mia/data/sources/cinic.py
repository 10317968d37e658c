"""CINIC-10 (Darlow et al. 2018). As in the paper, `valid` counts towards the training set."""

import tarfile
import tempfile
from pathlib import Path

from mia.data.io.archives import DAMAGE
from mia.data.io.download import download
from mia.data.records import Collection
from mia.data.sources.image_folder import index, subfolders
from mia.errors import InputError, first_line
from mia.runtime import progress
from mia.settings import UserPath, settings

_ARCHIVE, _MD5 = "CINIC-10.tar.gz", "md5:6ee4d0c996905fe93221de577967a372"
_URL = "https://datashare.ed.ac.uk/server/api/core/bitstreams/e8e186cc-2688-48f1-aa5a-3fda1a43f8b6/content"


@settings
class Cinic10:
    path: UserPath | None = None  # holds train/, valid/ and test/, if they are not in `data_dir`
    url: str | None = None  # a mirror's folder

    def load(self, data_dir: Path) -> Collection:
        root = self.path or data_dir / "cinic10"
        if self.path is None and not (root / "train").is_dir():
            archive, root = root / _ARCHIVE, root / "CINIC-10"
            if not root.is_dir():
                _unpack(
                    download(f"{self.url}/{_ARCHIVE}" if self.url else _URL, archive, _MD5), root
                )
        if not (train := subfolders(root, ["train", "valid"])):
            raise InputError(f"{root} should hold CINIC-10's folders train, valid and test.")
        return index(root, train, subfolders(root, ["test"]), size=32)


def _unpack(archive: Path, folder: Path) -> None:
    """The folder appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch, folder.name).resolve()
        partial.mkdir()
        try:
            with (
                tarfile.open(archive) as tar,
                progress.task(f"Unpacking {archive.name}") as advance,
            ):
                for member in tar:
                    file = (partial / member.name).resolve()
                    if not file.is_relative_to(partial):
                        raise tarfile.TarError(f"{member.name} lies outside its folder")
                    if member.isfile() and (stream := tar.extractfile(member)):
                        file.parent.mkdir(parents=True, exist_ok=True)
                        file.write_bytes(stream.read())
                    advance(1)
        except DAMAGE as error:
            reason = first_line(error)
            raise InputError(
                f"Cannot unpack {archive} ({reason}). If the disk has room, delete it to download "
                "it again."
            ) from error
        if not folder.exists():  # another run may have been quicker
            partial.rename(folder)
