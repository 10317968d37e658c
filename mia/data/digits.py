"""The 1,797 8x8 digits that ship with scikit-learn (Alpaydin and Kaynak, UCI)."""

from pathlib import Path

from mia.data.records import Records
from mia.settings import settings


@settings
class Digits:
    """A dataset that needs no download.

    Example:
        >>> len(Digits().load(Path()))
        1797
    """

    def load(self, data_dir: Path) -> Records:
        from sklearn.datasets import load_digits

        return Records.from_labels(*load_digits(return_X_y=True))
