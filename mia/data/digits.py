"""The 1,797 8x8 digits that ship with scikit-learn (Alpaydin and Kaynak, UCI)."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np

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
        # `load_digits` reads this file too, but importing it takes a third of a run from the cache.
        file = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
        table = np.loadtxt(str(file), delimiter=",")
        return Records.from_labels(table[:, :-1], table[:, -1].astype(int))
