from typing import ClassVar

import numpy as np

from mia.arrays import Floats
from mia.settings import settings


@settings
class LabelOnly:
    """Probability 1 for the predicted class, and 0 for the others."""

    name: ClassVar[str] = "label_only"
    keeps_labels: ClassVar[bool] = True
    floor: ClassVar[float] = 1e-4

    def release(self, probabilities: Floats) -> Floats:
        predicted = probabilities.argmax(axis=1, keepdims=True)
        return (np.arange(probabilities.shape[1]) == predicted).astype(np.float64)
