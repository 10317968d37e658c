"""ImageNet-1k (Russakovsky et al. 2015). Its terms do not allow a download without a login."""

from pathlib import Path

from mia.data.records import Collection
from mia.data.sources.image_folder import index, subfolders
from mia.errors import InputError
from mia.settings import ImageSize, UserPath, settings


@settings
class ImageNet:
    path: UserPath | None = None  # holds train/ and val/, if they are not in `data_dir`
    image_size: ImageSize = 224

    def load(self, data_dir: Path) -> Collection:
        root = self.path or data_dir / "imagenet"
        if not root.is_dir() or not (train := subfolders(root, ["train"])):
            raise InputError(
                f"There is no folder {root.absolute() / 'train'}. Get ImageNet from image-net.org "
                "and unpack it there as train/<wnid>/*.JPEG, or name its folder in dataset.path."
            )
        return index(root, train, subfolders(root, ["val"]), self.image_size)
